package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

type outcome struct {
	code           int
	stdout, stderr string
}

// run has no cluster: neither the developer's nor, in a pod, that pod's.
func run(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	var stdout, stderr strings.Builder
	code := Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) refused(t *testing.T, fix string) {
	t.Helper()
	if o.code != exitError || o.stdout != "" || strings.Count(o.stderr, "\n") != 1 || !strings.Contains(o.stderr, fix) {
		t.Errorf("want exit code 2 and one line with %q, got %+v", fix, o)
	}
}

func TestAMistakeGetsOneLineThatNamesTheFix(t *testing.T) {
	for line, fix := range map[string]string{
		"serve --mode=dry":                                  "use one of enforce, observe",
		"serve --sweep-intervall=1m":                        "see `gpol-reaper serve --help`",
		"serve --sweep-interval=5":                          `"--sweep-interval" flag: time: missing unit`,
		"serve --sweep-interval=0s":                         "--sweep-interval must be at least 100ms",
		"serve --history-max-count=0":                       "--history-max-count must be at least 1",
		"serve --webhook-url=http://127.0.0.1":              "--webhook-url must look like https://host:port",
		"serve --hold-kinds=pvc":                            "such as PersistentVolumeClaim",
		"serve":                                             "pass --kubeconfig or set KUBECONFIG",
		"serve --kyverno-version=3.9.2":                     "not of its chart, such as 1.19.1",
		"serve --kyverno-namespace=":                        "use the name of a namespace",
		"audit --kyverno-exceptions=true":                   "use one of on, off",
		"audit --kyverno-exception-namespace=a,b":           "one namespace, or * for all",
		"audit --kyverno-resource-filters=Node,*,*":         "use entries such as",
		"explain ns/a --kyverno-resource-filters=[a,b,c,d]": "use entries such as",
		"audit -o wide":                                     "use one of table, json, yaml",
		"audit --fail-on=mising":                            "orphans, missing, unadopted",
		"audit --whole-set":                                 "needs the policies in -f",
		"backfill":                                          "needs --policy NAME",
		"adopt --policy=a/b/c":                              "NAMESPACE/NAME",
		"prune --policy=p --kinds=pvc":                      "such as PersistentVolumeClaim",
		"prune --policy=p --backup=.":                       "does not exist yet",
		"adopt --policy=p -f=-":                             "-f needs --dry-run",
		"adopt --policy=p --from=a;b":                       "--from takes the name of a ClusterPolicy",
		"adopt --policy=p --from=old -n=a":                  "leave out -n",
		"audit --from=old":                                  "needs the new policies in -f",
		"history --since=week":                              "such as 7d",
		"history --since=-1h":                               "such as 7d",
		"keep data":                                         "KIND/NAME",
		"explain team-a":                                    "KIND/NAME",
		"explain cm/team-a/settings":                        "namespace in -n",
		"approve":                                           "either the names of Cleanups or --policy",
		"approve a --policy b":                              "either the names of Cleanups or --policy",
		"check":                                             "files, folders, or -",
		"audti":                                             "Did you mean this? audit",
	} {
		t.Run(line, func(t *testing.T) { run(t, "", strings.Fields(line)...).refused(t, fix) })
	}
}

func TestNoKubeconfigIsNotTakenForALocalPort(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	config, err := addConnection(printCommand("test", "", "")).config()
	if err == nil || !strings.Contains(err.Error(), "--kubeconfig") {
		t.Errorf("got %v, %v", config, err)
	}
}
