package remedies

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpol-reaper/gpol-reaper/internal/api/annotation"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

const (
	// usualNamespace is where the commands look for gpol-reaper unless they are told otherwise.
	usualNamespace = "gpol-reaper"
	// now is left to the shell, so that a command can be run twice.
	now = "$(date +%s)"
)

// Explain is the command that says what each policy makes of an object.
func Explain(ref api.ObjectRef) string {
	return Shell(append([]string{"gpol-reaper", "explain"}, Target(ref)...)...)
}

// Diff is the command that shows drift, in one namespace or, given "", in all.
func Diff(policy, namespace string) string {
	return Shell(inNamespace(namespace, "gpol-reaper", "diff", "--policy", policy)...)
}

// Keep is the command that keeps an object.
func (s Site) Keep(object api.ObjectRef, flags ...string) string {
	return s.reaper(slices.Concat([]string{"keep"}, Target(object), flags)...)
}

// reaper is a command that reads or writes Cleanups, and takes their namespace in --reaper-namespace.
func (s Site) reaper(words ...string) string {
	if s.Namespace != usualNamespace {
		words = append(words, "--reaper-namespace", s.Namespace)
	}
	return Shell(append([]string{"gpol-reaper"}, words...)...)
}

// judging is a command that applies the rules itself. With other flags than the finding had, it could delete what that protects.
func (s Site) judging(words ...string) string { return s.reaper(append(words, s.RuleFlags...)...) }

// Prune is the command that deletes all that a deleted policy left, except for protected kinds.
func (s Site) Prune(policy api.PolicyRef) string {
	return s.judging("prune", "--policy", policy.String()) + backup(policy)
}

// Approve is the command that approves Cleanups, given by their names or by --policy.
func (s Site) Approve(which []string, flags ...string) string {
	if s.Namespace != usualNamespace {
		flags = append([]string{"-n", s.Namespace}, flags...)
	}
	return Shell(slices.Concat([]string{"gpol-reaper", "approve"}, which, flags)...)
}

func inNamespace(namespace string, words ...string) []string {
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	return words
}

// home is what -n takes: the object's namespace, or else its trigger's.
func (p problem) home() string { return cmp.Or(p.Downstream.Home(), p.Trigger.Home()) }

// here is a command for the policy's objects in that namespace.
func (p problem) here(verb string) string {
	return p.judging(inNamespace(p.home(), verb, "--policy", p.Policy.String())...)
}

// only is a command for the finding's own object, if it has one.
func (p problem) only(verb string) string {
	if p.Downstream.Name == "" {
		return p.here(verb)
	}
	return p.judging(append([]string{verb, "--policy", p.Policy.String()}, Target(p.Downstream)...)...)
}

func (p problem) diff() string { return Diff(p.Policy.String(), p.home()) }

// kubectl puts the flags first, so that a dry run that is copied only in part is still one.
func kubectl(verb string, object api.ObjectRef, flags ...string) string {
	return Shell(slices.Concat([]string{"kubectl", verb}, flags, Target(object))...)
}

func policyObject(ref api.PolicyRef) api.ObjectRef {
	if ref.Namespace != "" {
		return api.ObjectRef{Kind: "NamespacedGeneratingPolicy", Namespace: ref.Namespace, Name: ref.Name}
	}
	return api.ObjectRef{Kind: "GeneratingPolicy", Name: ref.Name}
}

func unannotate(object api.ObjectRef) string {
	return kubectl("annotate", object) + " " + annotation.Key + "-"
}

// touch updates a trigger, and changes nothing that matters.
func touch(trigger api.ObjectRef) string {
	return kubectl("annotate", trigger, "--overwrite") + " gpol-reaper.io/touched=" + now
}

// backup names a file that does not exist yet.
func backup(policy api.PolicyRef) string {
	return " --backup " + quote(strings.ReplaceAll(policy.String(), "/", "-")) + "-" + now + ".yaml"
}

func (p problem) adopt(words ...string) string {
	if user := p.Particulars.LabelledAs; user != "" {
		words = append(words, "--as="+user)
	}
	return p.judging(append([]string{"adopt", "--policy", p.Policy.String()}, words...)...)
}

func (p problem) prune() string {
	if !p.protected() {
		return p.Prune(p.Policy)
	}
	// Only this object: its data is the one that the reader was asked to save.
	return p.only("prune") + " " + Shell("--kinds", p.Downstream.GroupVersionKind().GroupKind().String()) + backup(p.Policy)
}

func (p problem) protected() bool { return p.Particulars.Protected || p.Reason == api.ProtectedKind }

func say(text string) report.Steps { return report.Steps{{Text: text}} }

func run(text, command string) report.Steps { return report.Steps{{Text: text, Command: command}} }

func look(text, command string) report.Steps {
	return report.Steps{{Text: text, Command: command, Looks: true}}
}

func instead(text, command string) report.Steps {
	return report.Steps{{Text: text, Command: command, Instead: true}}
}

func steps(parts ...report.Steps) report.Steps { return slices.Concat(parts...) }
