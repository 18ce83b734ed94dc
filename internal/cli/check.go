package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/input"
	"github.com/gpol-reaper/gpol-reaper/internal/decide/outlook"
)

var manifestExtensions = []string{"yaml", "yml", "json"}

type checkResult struct {
	Policies []checkedPolicy `json:"policies"`
	Broken   int             `json:"broken"`
	// Skipped counts the documents of other kinds.
	Skipped int `json:"skipped"`
	// Strict is what --strict objects to.
	Strict []string `json:"strict,omitempty"`
}

type checkedPolicy struct {
	File             string          `json:"file"`
	Policy           api.PolicyRef   `json:"policy"`
	Compiles         bool            `json:"compiles"`
	Cleaning         report.Cleaning `json:"cleaning"`
	Why              []string        `json:"why"`
	Delay            string          `json:"delay,omitempty"`
	TriggerResources []string        `json:"triggerResources"`
	Errors           []string        `json:"errors"`
	// Warnings say what Kyverno will overwrite. They change no exit code.
	Warnings []string `json:"warnings"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Compile policies without a cluster, and say what cleanup each would get",
		Long: fmt.Sprintf("Compile policies without a cluster, and say what cleanup each would get. It reads YAML and JSON\n"+
			"files of up to %d MiB, folders, and - for standard input, and skips other kinds. It exits 0 if\n"+
			"all compile, 1 if one does not, and 2 if it cannot read the input or finds no policy.", input.MaxSize>>20),
		Example:           "  gpol-reaper check policies/\n  kubectl get generatingpolicies -o yaml | gpol-reaper check -",
		ValidArgsFunction: cobra.FixedCompletions(manifestExtensions, cobra.ShellCompDirectiveFilterFileExt),
	}
	out, rules := addOutput(cmd), addRuleFlags(cmd)
	strict := cmd.Flags().Bool("strict", false, "also exit 1 for a policy that is never cleaned, a misspelt annotation or a name that is used twice")
	cobra.CheckErr(cmd.Flags().MarkHidden("field-managers"))
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			return errors.New("check takes files, folders, or - for standard input")
		}
		settings, err := rules.settings()
		if err != nil {
			return err
		}
		found, err := readPolicies(cmd, paths)
		if err != nil {
			return err
		}
		result := checkResult{Skipped: found.Skipped}
		for _, read := range found.Policies {
			p := read.Compile()
			o := outlook.Of(p, settings)
			ref := api.PolicyRef{Namespace: p.Namespace, Name: p.Name}
			result.Policies = append(result.Policies, checkedPolicy{read.File, ref, p.Err == nil, o.Cleaning, o.Why, o.Delay, o.TriggerResources, o.Errors, overwrites(p)})
			if p.Err != nil {
				result.Broken++
			}
		}
		if *strict {
			result.Strict = objections(found.Policies, result.Policies)
		}
		if err := out.print(cmd, result); err != nil || result.Broken+len(result.Strict) == 0 {
			return err
		}
		return errFound
	}
	return cmd
}

func readPolicies(cmd *cobra.Command, paths []string) (input.Found, error) {
	found, err := input.Read(paths, cmd.InOrStdin())
	for _, path := range found.Barren {
		warn(cmd, "there is no generating policy in %s", path)
	}
	return found, err
}

func (r checkResult) Write(page *display.Page) {
	rows := [][]string{{"POLICY", "FILE", "CLEANUP", "WHY"}}
	for _, p := range r.Policies {
		rows = append(rows, []string{p.Policy.String(), p.File, string(p.Cleaning), strings.Join(p.Why, " ")})
	}
	page.Table("", rows)
	page.Gap()
	for _, p := range r.Policies {
		for _, message := range p.Errors {
			page.Linef("%s: policy %s: %s", p.File, p.Policy, message)
		}
		for _, message := range p.Warnings {
			page.Linef("%s: policy %s: warning: %s", p.File, p.Policy, message)
		}
	}
	for _, objection := range r.Strict {
		page.Linef("%s", objection)
	}
	page.Gap()
	summary := fmt.Sprintf("Checked %s: %d compiled, %d did not.", display.Count(len(r.Policies), "policy", "policies"), len(r.Policies)-r.Broken, r.Broken)
	if len(r.Strict) > 0 {
		summary += " --strict found " + display.Count(len(r.Strict), "problem.", "problems.")
	}
	if r.Skipped > 0 {
		summary += " Skipped " + display.Count(r.Skipped, "document of another kind.", "documents of other kinds.")
	}
	page.Linef("%s", summary)
}
