package dashboard

import (
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// shortNames are kubectl's. Discovery would not do: a record outlives the kinds that it names.
var shortNames = map[string]string{
	"cj": "cronjob", "cm": "configmap", "crd": "customresourcedefinition", "crds": "customresourcedefinition",
	"deploy": "deployment", "ds": "daemonset", "ep": "endpoints", "hpa": "horizontalpodautoscaler", "ing": "ingress",
	"limits": "limitrange", "netpol": "networkpolicy", "no": "node", "ns": "namespace", "pc": "priorityclass",
	"pdb": "poddisruptionbudget", "po": "pod", "pv": "persistentvolume", "pvc": "persistentvolumeclaim",
	"quota": "resourcequota", "rc": "replicationcontroller", "rs": "replicaset", "sa": "serviceaccount",
	"sc": "storageclass", "sts": "statefulset", "svc": "service",
}

// kindName is a type as one types it for kubectl: singular, plural or short, with or without its group.
type kindName struct {
	// kinds are those that it may stand for, in lower case.
	kinds []string
	group string
}

func parseKind(word string) kindName {
	name, group, _ := strings.Cut(word, ".")
	k := kindName{[]string{name}, group}
	if long, ok := shortNames[name]; ok {
		k.kinds = append(k.kinds, long)
	}
	for plural, singular := range map[string]string{"s": "", "es": "", "ies": "y"} {
		if stem, ok := strings.CutSuffix(name, plural); ok {
			k.kinds = append(k.kinds, stem+singular)
		}
	}
	return k
}

func (k kindName) names(o v1alpha1.ObjectRef) bool {
	if o.Kind == "" || !slices.ContainsFunc(k.kinds, func(kind string) bool { return strings.EqualFold(kind, o.Kind) }) {
		return false
	}
	gvk := o.GroupVersionKind()
	return strings.HasPrefix(gvk.Group, k.group) || k.group == gvk.Version+"."+gvk.Group
}
