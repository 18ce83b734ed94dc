package kyverno

import (
	"fmt"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// newest is the last minor release whose behaviour is known.
var newest = version.MajorMinor(1, 20)

func (o Options) warnings(s Settings, account fact[string]) []string {
	warnings := []string{}
	switch {
	case s.Version == nil:
		warnings = append(warnings, "Kyverno's version is not known, so the gate refuses no DELETE: pass --"+VersionFlag+".")
	case !s.UpdatesInPlace():
		warnings = append(warnings, fmt.Sprintf("Kyverno %s updates a downstream by deleting it, and does so to every downstream each hour, "+
			"so the gate refuses no DELETE%s: that needs %s or later.", s.Version, map[bool]string{true: " but those of protected kinds"}[s.ScopesByTrigger()], v1191))
	case s.floating119():
		warnings = append(warnings, fmt.Sprintf("Kyverno %s is taken to be %s or later. If it is 1.19.0, the gate keeps policy edits from replacing objects: "+
			"pass the full version in --%s.", s.Version, v1191, VersionFlag))
	case s.Version.AtLeast(newest.WithMinor(newest.Minor() + 1)):
		warnings = append(warnings, fmt.Sprintf("Kyverno %s is newer than %s, the last that this gpol-reaper knows: upgrade gpol-reaper, or run it with --mode=observe.", s.Version, newest))
	}
	if o.Account != "" && account.known && o.Account != account.value {
		warnings = append(warnings, fmt.Sprintf("--%s is %s, but %s runs as %s, whose requests the gate does not see: remove the flag.",
			AccountFlag, o.Account, account.source, account.value))
	}
	if s.ProtectManagedResources == On && o.OwnNamespace != o.Namespace {
		warnings = append(warnings, fmt.Sprintf("Kyverno protects managed resources from accounts outside namespace %s, "+
			"so gpol-reaper can delete only through UpdateRequests: install it in that namespace.", o.Namespace))
	}
	return warnings
}

// Log writes what differs from the last Reading, which is nil at the start.
func (r *Reading) Log(log *slog.Logger, last *Reading) {
	var before Reading
	if last != nil {
		before = *last
	}
	for _, s := range r.Report.Settings {
		switch {
		case slices.Contains(before.Report.Settings, s):
		case s.Known:
			log.Info("read a setting of Kyverno", "setting", s.Name, "value", s.Value, "source", s.Source)
		default:
			log.Info("a setting of Kyverno is not known", "setting", s.Name, "why", s.Source, "flag", s.Flag)
		}
	}
	for _, warning := range r.Report.Warnings {
		if !slices.Contains(before.Report.Warnings, warning) {
			log.Warn(warning)
		}
	}
}
