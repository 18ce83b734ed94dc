package dashboard

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
)

func TestTheOverviewShowsKyvernosSettings(t *testing.T) {
	var source fixed
	source.status.Kyverno = report.Kyverno{
		Settings: []report.Setting{{Name: "version", Value: report.Unknown, Source: "the image <b> has no tag", Flag: "--kyverno-version"}},
		Warnings: []string{"The gate refuses no DELETE."},
	}
	if diff := cmp.Diff(source.status.Kyverno, getJSON[overview](t, source.handler(), "/overview").Kyverno); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	page := get(source.handler(), "/").Body.String()
	for _, text := range []string{"the image &lt;b&gt; has no tag; --kyverno-version supplies it", "Needs attention", "The gate refuses no DELETE."} {
		if !strings.Contains(page, text) {
			t.Errorf("the page lacks %q", text)
		}
	}
}
