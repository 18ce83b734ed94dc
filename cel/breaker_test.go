package cel_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpol-reaper/gpol-reaper/cel"
)

// byLabel costs about as much as the trigger's label says.
const byLabel = "lists.range(int(object.metadata.labels.size)).all(a, !object.metadata.labels.text.contains('yz'))"

// The sizes: within the limit of a rest, within only the full limit, and over both.
const cheap, dear, tooDear = 1, 20, 2000

// costs runs one policy, and says how each evaluation ended: "answered", "over" or "resting".
type costs struct {
	*testing.T
	run func(context.Context, cel.Trigger) (cel.Cause, string)
}

// everyExpression runs a test on a fake clock for each place where a policy can be costly.
func everyExpression(t *testing.T, test func(c costs)) {
	const rules = `resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: ['*']}]`
	for name, s := range map[string]source{
		"condition": {conditions: []string{byLabel}},
		"generate":  {generate: byLabel + " && " + oneConfigMap},
		"variable":  {rest: variables(byLabel), generate: templated("apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: team}\nx: (( variables.v0 ))")},
	} {
		t.Run(name, func(t *testing.T) {
			s.constraints = rules
			p := s.mustCompile(t)
			synctest.Test(t, func(t *testing.T) {
				test(costs{t, func(ctx context.Context, trigger cel.Trigger) (cel.Cause, string) {
					if v := p.Match(ctx, trigger, &world{}); v.Result != cel.Match {
						return v.Cause, v.Detail
					}
					set := p.Wanted(ctx, trigger, &world{})
					return set.Incomplete, set.Detail
				}})
			})
		})
	}
}

func sized(t testing.TB, namespace, name string, size int) cel.Trigger {
	trigger := account(t)
	trigger.Object.SetNamespace(namespace)
	trigger.Object.SetName(name)
	trigger.Object.SetLabels(map[string]string{"size": fmt.Sprint(size), "text": strings.Repeat("x", 10_000)})
	return trigger
}

func (c costs) want(want string, trigger cel.Trigger) {
	c.Helper()
	cause, detail := c.run(c.Context(), trigger)
	got := map[cel.Cause]string{"": "answered", cel.OverLimit: "over"}[cause]
	if strings.Contains(detail, "is resting") {
		got = "resting"
	}
	if got != want {
		c.Errorf("%s/%s: got %q (%s), want %s", trigger.Object.GetNamespace(), trigger.Object.GetName(), got, detail, want)
	}
}

func TestACostlyTriggerRestsOnlyItsNamespace(t *testing.T) {
	everyExpression(t, func(c costs) {
		for i := range 3 {
			c.want("over", sized(c, "a", fmt.Sprint("renamed", i), tooDear))
			// An answer in between takes no strike back.
			c.want("answered", sized(c, "a", "cheap", cheap))
		}
		c.want("resting", sized(c, "a", "renamed again", tooDear))
		c.want("resting", sized(c, "a", "dear", dear))
		c.want("answered", sized(c, "b", "dear", dear))

		time.Sleep(31 * time.Second)
		c.want("answered", sized(c, "a", "dear", dear))
		c.want("over", sized(c, "a", "x", tooDear))
		c.want("resting", sized(c, "a", "x", tooDear))
	})
}

func TestATriggerOutsideNamespacesRestsAlone(t *testing.T) {
	everyExpression(t, func(c costs) {
		for kind, resource := range map[string]string{"Namespace": "namespaces", "Node": "nodes"} {
			of := func(name string, size int) cel.Trigger {
				trigger := sized(c, "", name, size)
				trigger.Object.SetKind(kind)
				trigger.Resource.Resource = resource
				return trigger
			}
			for range 3 {
				c.want("over", of("a", tooDear))
			}
			c.want("resting", of("a", tooDear))
			c.want("answered", of("b", dear))
		}
	})
}

func TestAnExpressionThatIsCostlyEverywhereRestsEverywhere(t *testing.T) {
	everyExpression(t, func(c costs) {
		c.want("answered", sized(c, "honest", "x", dear))
		for i := range 8 {
			c.want("over", sized(c, fmt.Sprint("n", i), "x", tooDear))
		}
		c.want("resting", sized(c, "another", "x", tooDear))
		c.want("answered", sized(c, "another", "x", cheap))
		c.want("answered", sized(c, "honest", "x", dear))

		// Once the others are mended, one namespace does not keep it resting.
		time.Sleep(11 * time.Minute)
		c.want("over", sized(c, "n0", "x", tooDear))
		c.want("answered", sized(c, "another", "x", dear))
	})
}

func TestAMadeUpTriggerOrAnImpatientCallerCausesNoRest(t *testing.T) {
	everyExpression(t, func(c costs) {
		ended, cancel := context.WithCancel(c.Context())
		cancel()
		for range 4 {
			forged := sized(c, "victim", "x", tooDear)
			forged.Unverified = true
			c.want("over", forged)
			if cause, _ := c.run(ended, sized(c, "victim", "x", 500)); cause != cel.OverLimit {
				c.Errorf("an evaluation past its caller's deadline gave %q", cause)
			}
		}
		c.want("answered", sized(c, "victim", "x", dear))
	})
}

func TestATemplatesOwnLoopRests(t *testing.T) {
	p := source{generate: templated("apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: team}\nx: (( " + byLabel + " ))")}.mustCompile(t)
	synctest.Test(t, func(t *testing.T) {
		c := costs{t, func(ctx context.Context, trigger cel.Trigger) (cel.Cause, string) {
			set := p.Wanted(ctx, trigger, &world{})
			return set.Incomplete, set.Detail
		}}
		for range 3 {
			c.want("over", sized(t, "a", "x", tooDear))
		}
		c.want("resting", sized(t, "a", "x", dear))
		c.want("answered", sized(t, "a", "x", cheap))
	})
}
