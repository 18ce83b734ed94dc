package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
	"github.com/gpol-reaper/gpol-reaper/internal/cli/history"
	"github.com/gpol-reaper/gpol-reaper/internal/controller/records"
	"github.com/gpol-reaper/gpol-reaper/internal/kube"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "List what was deleted, replaced, repaired, adopted or pruned, when, why and by whom",
		Long: "List what was deleted, replaced, repaired, adopted or pruned, when, why and by whom. It reads the\n" +
			"Cleanups, and says how far back they reach. They expire: see --history-max-age of serve.",
		Example: "  gpol-reaper history --since 7d -n team-a\n  gpol-reaper history --policy team-access -o json",
		Args:    cobra.NoArgs,
	}
	var (
		c, out = addConnection(cmd), addOutput(cmd)
		since  = cmd.Flags().String("since", "", "only what happened in this time, such as 7d or 12h, or after a date, such as 2026-12-01 (default: all)")
		home   = cmd.Flags().String("reaper-namespace", ownNamespace, "gpol-reaper's own namespace")
		filter history.Filter
	)
	cmd.Flags().StringVar(&filter.Policy, "policy", "", "only this policy, as name or namespace/name; it may be deleted")
	cmd.Flags().StringVarP(&filter.Namespace, "namespace", "n", "", "only the objects and triggers of this namespace; it may be deleted (default: all)")
	c.completeNamespaces(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if filter.Since, err = parseSince(*since, time.Now()); err != nil {
			return err
		}
		config, err := c.config()
		if err != nil {
			return err
		}
		client, err := records.NewClient(config, *home)
		if err != nil {
			return err
		}
		var all []*api.Cleanup
		switch _, err := kube.Each(cmd.Context(), client, metav1.ListOptions{}, func(c *api.Cleanup) error {
			all = append(all, c)
			return nil
		}); {
		case apierrors.IsNotFound(err):
			return errors.New("gpol-reaper is not installed, so nothing has been recorded")
		case err != nil:
			return fmt.Errorf("the Cleanups in namespace %s could not be read: %w", *home, err)
		}
		report := history.Of(all, filter)
		if len(all) == 0 {
			report.Notes = append(report.Notes, fmt.Sprintf("Namespace %s has no Cleanups. If gpol-reaper runs in another, pass --reaper-namespace.", *home))
		}
		return out.print(cmd, report)
	}
	return cmd
}

// parseSince returns the zero time for "". A date without a zone is in UTC.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	var days uint64
	rest, err := text, error(nil)
	if before, after, found := strings.Cut(text, "d"); found {
		// Go's durations have no days.
		days, err = strconv.ParseUint(before, 10, 16)
		if rest = after; rest == "" {
			rest = "0s"
		}
	}
	age, badRest := time.ParseDuration(rest)
	if err != nil || badRest != nil || age < 0 {
		return time.Time{}, fmt.Errorf("--since takes an age such as 7d or 12h, or a date such as 2026-12-01 or 2026-12-01T09:00:00Z, not %q", text)
	}
	return now.UTC().AddDate(0, 0, -int(days)).Add(-age), nil
}
