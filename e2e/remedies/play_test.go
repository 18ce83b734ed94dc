package remedies_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

// soon is "within seconds" on a machine that runs all cases at once. The next sweep is five minutes away.
const soon = 30 * time.Second

// play is one case.
type play struct {
	*scene.Scene
	stage  *stage
	reason api.Reason
	act    int
	// edit is the sed script that stands in for a person at `kubectl edit`.
	edit     string
	followed bool
}

// until waits for an act to begin.
func (p *play) until(act int) {
	for p.act < act {
		p.act++
		p.stage.waiting[p.act].Done()
		<-p.stage.begun[p.act]
	}
}

func (p *play) leave() {
	for act := p.act + 1; act <= served; act++ {
		p.stage.waiting[act].Done()
	}
}

// shown is a finding as the product shows it.
type shown struct {
	Downstream scene.Ref
	Reason     api.Reason
	Message    string
	Steps      report.Steps
}

// view returns what some part of the product says about one object, or nil.
type view func() *shown

func (p *play) get(path string, into any) {
	p.Helper()
	request, err := http.NewRequestWithContext(p.Context(), http.MethodGet, p.stage.dashboard+"/api/v1/"+path, nil)
	p.Must(err)
	p.Eventually(func() string {
		response, err := http.DefaultClient.Do(request)
		p.Must(err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return path + ": " + response.Status
		}
		p.Must(json.NewDecoder(response.Body).Decode(into))
		return ""
	})
}

func find(all []shown, object scene.Ref) *shown {
	if i := slices.IndexFunc(all, func(f shown) bool { return f.Downstream.String() == object.String() }); i >= 0 {
		return &all[i]
	}
	return nil
}

// page is one of the dashboard's lists.
func (p *play) page(list string, object scene.Ref) view {
	return func() *shown {
		time.Sleep(250 * time.Millisecond) // Fifty cases ask.
		var page struct{ Items []shown }
		p.get(list+"?q="+url.QueryEscape("-n "+object.Namespace), &page)
		return find(page.Items, object)
	}
}

// record is the dashboard's page of the scene's Cleanup that has the case's reason.
func (p *play) record() view {
	return func() *shown {
		var list struct{ Items []struct{ Name string } }
		if p.get("cleanups?policy="+p.ID+"&reason="+string(p.reason), &list); len(list.Items) == 0 {
			return nil
		}
		var page struct{ Remedies []shown }
		if p.get("cleanups/"+list.Items[0].Name, &page); len(page.Remedies) == 0 {
			return nil
		}
		return &shown{Reason: p.reason, Steps: page.Remedies[0].Steps}
	}
}

// printed is the text of audit or explain. It reads the commands off that, as a person would.
func (p *play) printed(command string) view {
	return func() *shown {
		out, _ := p.sh(p.TempDir(), command)
		if !strings.Contains(out, "("+string(p.reason)+")") {
			return nil
		}
		f := &shown{Reason: p.reason, Message: out}
		_, remedy, _ := strings.Cut(out, "  To do")
		remedy, _, _ = strings.Cut(remedy, "\n\n")
		for line := range strings.Lines(remedy) {
			if command, indented := strings.CutPrefix(line, "      "); indented {
				f.Steps = append(f.Steps, report.Step{Command: strings.TrimSpace(command), Looks: strings.HasPrefix(command, "gpol-reaper diff")})
			}
		}
		return f
	}
}

// sees waits for the case's reason. If a word is given, the remedy must have it.
func (p *play) sees(v view, word ...string) (f *shown) {
	p.Helper()
	p.Eventually(func() string {
		if f = v(); f == nil || f.Reason != p.reason || !strings.Contains(f.Steps.String(), strings.Join(word, "")) {
			return fmt.Sprintf("want %s %s, got %+v", p.reason, word, f)
		}
		return ""
	})
	return f
}

var readsEverything = regexp.MustCompile(`^gpol-reaper (audit|explain|diff|backfill|adopt|prune|repair|rbac) `)

// sh answers yes to a question.
func (p *play) sh(dir, command string) (out string, code int) {
	if readsEverything.MatchString(command) {
		p.stage.readers <- struct{}{}
		defer func() { <-p.stage.readers }()
	}
	cmd := exec.CommandContext(p.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader("y\n")
	cmd.Env = append(os.Environ(), "KUBECONFIG="+p.Kubeconfig, "KUBECACHEDIR="+filepath.Join(p.Dir, "cache"),
		"PATH="+p.stage.bin+string(os.PathListSeparator)+os.Getenv("PATH"), "KUBE_EDITOR=sed -i.before "+p.edit)
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}

// follow runs each command of the remedy, and returns what the last one printed.
func (p *play) follow(f *shown) (out string) {
	p.Helper()
	dir := p.TempDir()
	for _, step := range f.Steps.Chosen() {
		if step.Command == "" {
			continue
		}
		var code int
		out, code = p.sh(dir, step.Command)
		// diff exits 1 when there is something to see.
		if p.Logf("$ %s", step.Command); code != 0 && (code != 1 || !strings.HasPrefix(step.Command, "gpol-reaper diff")) {
			p.Fatalf("it exited with %d:\n%s", code, out)
		}
		p.followed = true
	}
	return out
}

// within is Eventually, for what must not take long.
func (p *play) within(complaint func() string) {
	p.Helper()
	patience, began := p.Patience, time.Now()
	p.Patience = soon
	p.Eventually(complaint)
	p.Patience = patience
	p.Logf("the product followed after %.1f s", time.Since(began).Seconds())
}

// goes waits until the finding is gone, and the object exists or not.
func (p *play) goes(v view, object scene.Ref, exists bool) {
	p.Helper()
	p.within(func() string {
		if f := v(); f != nil {
			return fmt.Sprintf("it is still listed: %+v", f)
		} else if (p.Get(object) != nil) != exists {
			return fmt.Sprintf("it is not listed, but whether %s exists should be %t", object, exists)
		}
		return ""
	})
}

const gone, there = false, true

// mend is the usual end of a case: see the finding in a list, follow its remedy, and see it go.
func (p *play) mend(list string, object scene.Ref, exists bool, word ...string) {
	p.Helper()
	p.until(served)
	p.follow(p.sees(p.page(list, object), word...))
	p.goes(p.page(list, object), object, exists)
}

func (p *play) kubectl(args ...string) {
	p.Helper()
	_, _, err := p.Kubectl(p.Context(), args...)
	p.Must(err)
}
