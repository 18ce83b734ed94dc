package manifests_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/yaml"

	"github.com/gpol-reaper/gpol-reaper/internal/telemetry"
)

const (
	alertsFile     = "chart/files/alerts.yaml"
	alertTestsFile = "testdata/alerts_test.yaml"
	grafanaFile    = "chart/files/grafana-dashboard.json"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	path, err := exec.LookPath(filepath.Join("..", "bin", "tools", "promtool"))
	if err != nil {
		path, err = exec.LookPath("promtool")
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("promtool is neither in bin/tools nor on PATH")
	} else if err != nil {
		t.Skip("promtool is neither in bin/tools nor on PATH: run make tools")
	}
	if out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func monitoringText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// promQueries returns the expressions of a rule file or of a Grafana dashboard.
func promQueries(t *testing.T, path string) (queries []string) {
	t.Helper()
	type query struct{ Expr string }
	var file struct {
		Groups []struct{ Rules []query }
		Panels []struct{ Targets []query }
	}
	if err := yaml.Unmarshal([]byte(monitoringText(t, path)), &file); err != nil {
		t.Fatal(err)
	}
	var all []query
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	for _, panel := range file.Panels {
		all = append(all, panel.Targets...)
	}
	for _, q := range all {
		queries = append(queries, q.Expr)
	}
	if len(queries) == 0 {
		t.Fatalf("%s has no queries", path)
	}
	return queries
}

// metricLabels is a registry that only notes each metric's labels.
type metricLabels map[string][]string

var metricDescription = regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}`)

func (m metricLabels) Register(c prometheus.Collector) error {
	descriptions := make(chan *prometheus.Desc, 100)
	c.Describe(descriptions)
	close(descriptions)
	for d := range descriptions {
		parts := metricDescription.FindStringSubmatch(d.String())
		m[parts[1]] = strings.Split(parts[2], ",")
	}
	return nil
}

func (m metricLabels) MustRegister(collectors ...prometheus.Collector) {
	for _, c := range collectors {
		_ = m.Register(c)
	}
}

func (metricLabels) Unregister(prometheus.Collector) bool { return false }

func exposedMetrics() metricLabels {
	exposed := metricLabels{}
	telemetry.NewMetrics(exposed)
	exposed.MustRegister(telemetry.State{})
	return exposed
}

func TestAlertRules(t *testing.T) {
	cases := monitoringText(t, alertTestsFile)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(monitoringText(t, alertsFile), -1) {
		if !strings.Contains(cases, "alertname: "+alert[1]+"\n") {
			t.Errorf("%s never fires in %s", alert[1], alertTestsFile)
		}
	}
	promtool(t, "check", "rules", alertsFile)
	promtool(t, "test", "rules", alertTestsFile)
}

func TestGrafanaQueriesParse(t *testing.T) {
	rules := "groups:\n- name: panels\n  rules:\n"
	intervals := strings.NewReplacer("$__interval", "2m", "$__rate_interval", "2m")
	for i, query := range promQueries(t, grafanaFile) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, intervals.Replace(query))
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", path)
}

func TestQueriesUseOnlyExposedMetricsAndLabels(t *testing.T) {
	var (
		exposed = exposedMetrics()
		metric  = regexp.MustCompile(`\b(gpol_reaper_\w+?)(?:_bucket|_count|_sum)?\b`)
		labels  = regexp.MustCompile(`(\w+)(?:=~|!=|!~|=)"|(?:by|without) \(([^)]*)\)`)
	)
	for _, query := range slices.Concat(promQueries(t, alertsFile), promQueries(t, grafanaFile)) {
		known := []string{"job", "instance", "pod", "le"}
		for _, m := range metric.FindAllStringSubmatch(query, -1) {
			own, ok := exposed[m[1]]
			if !ok {
				t.Errorf("there is no metric %s: %s", m[1], query)
			}
			known = append(known, own...)
		}
		for _, m := range labels.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(m[1]+m[2], ", ") {
				if !slices.Contains(known, label) {
					t.Errorf("there is no label %s: %s", label, query)
				}
			}
		}
	}
}

func TestEveryMetricAndAlertIsShownAndDocumented(t *testing.T) {
	panels, manual := strings.Join(promQueries(t, grafanaFile), "\n"), monitoringText(t, "../docs/monitoring.md")
	for name := range exposedMetrics() {
		if !strings.Contains(panels, name) {
			t.Errorf("no Grafana panel shows %s", name)
		}
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/monitoring.md lacks %s", name)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(monitoringText(t, alertsFile), -1) {
		if !strings.Contains(manual, "`"+alert[1]+"`") {
			t.Errorf("docs/monitoring.md lacks %s", alert[1])
		}
	}
}
