// Package release_test checks what a release carries, without compiling it.
package release_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	root    = "../.."
	helm    = root + "/bin/tools/helm"
	version = "v1.2.3-rc.1"
	chart   = "gpol-reaper-1.2.3-rc.1.tgz"
	image   = "registry.example.com:5000/team/gpol-reaper"
	digest  = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	pinned  = image + ":" + version + "@" + digest
)

func script(t *testing.T, env []string, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), filepath.Join(root, "hack", name), args...)
	cmd.Env = append(append(os.Environ(), "IMAGE=", "DIGEST="), env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func packaged(t *testing.T, env ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if out, err := script(t, env, "package.sh", version, dir); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir
}

func render(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), helm, append([]string{"template", filepath.Join(dir, chart)}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return out
}

var imageField = regexp.MustCompile(`(?m)^ +image: "(.*)"$`)

func runs(t *testing.T, manifest []byte, containers int, want string) {
	t.Helper()
	found := imageField.FindAllSubmatch(manifest, -1)
	if len(found) != containers {
		t.Errorf("got %d images, want %d", len(found), containers)
	}
	for _, match := range found {
		if got := string(match[1]); got != want {
			t.Errorf("got the image %s, want %s", got, want)
		}
	}
}

func TestTheChartAndTheManifestNameTheImage(t *testing.T) {
	for want, env := range map[string][]string{
		pinned:                   {"IMAGE=" + image, "DIGEST=" + digest},
		image + ":" + version:    {"IMAGE=" + image},
		"gpol-reaper:" + version: nil,
	} {
		dir := packaged(t, env...)
		runs(t, render(t, dir), 2, want) // The servers and the uninstall Job.
		manifest, err := os.ReadFile(filepath.Join(dir, "install.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		runs(t, manifest, 1, want)
	}
}

func TestTheUsersImageWinsOverTheReleasedDigest(t *testing.T) {
	dir, another := packaged(t, "IMAGE="+image, "DIGEST="+digest), "sha256:"+strings.Repeat("f", 64)
	for value, want := range map[string]string{
		"image.tag=v1.2.3":        image + ":v1.2.3",
		"image.repository=mirror": "mirror:" + version,
		"image.digest=" + another: image + "@" + another,
	} {
		runs(t, render(t, dir, "--set", value), 2, want)
	}
}

// `helm upgrade --reuse-values` renders the new chart with the old one's defaults.
func TestTheLastReleasesValuesDoNotKeepItsImage(t *testing.T) {
	old := packaged(t, "IMAGE="+image, "DIGEST=sha256:"+strings.Repeat("f", 64))
	values, err := exec.CommandContext(t.Context(), helm, "show", "values", filepath.Join(old, chart)).Output()
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(old, "values.yaml")
	if err := os.WriteFile(file, values, 0o600); err != nil {
		t.Fatal(err)
	}
	runs(t, render(t, packaged(t, "IMAGE="+image, "DIGEST="+digest), "--values", file), 2, pinned)
}

func TestAnImageThatCannotBePulledIsRefused(t *testing.T) {
	for _, c := range []struct{ version, env, want string }{
		{version, "IMAGE=registry.example.com/Team/gpol-reaper", "IMAGE must be in lower case"},
		{version, "IMAGE=" + image + ":v1", "have no tag"},
		{version, "DIGEST=sha256:abc", "64 hex digits"},
		{version, "DIGEST=" + digest, "DIGEST needs IMAGE"},
		{"v1.2.3+build", "IMAGE=" + image, "VERSION is also the image's tag"},
	} {
		if out, err := script(t, []string{c.env}, "package.sh", c.version, t.TempDir()); err == nil || !strings.Contains(out, c.want) {
			t.Errorf("%+v: got %v: %s", c, err, out)
		}
	}
}

func TestTheNotesInstallThisRelease(t *testing.T) {
	const charts, downloads = "oci://" + image + "/charts", "https://example.com/" + version
	notes, err := script(t, []string{"IMAGE=" + image, "DIGEST=" + digest, "CHARTS=" + charts, "DOWNLOADS=" + downloads}, "release-notes.sh", version)
	for _, want := range []string{
		"helm install gpol-reaper " + charts + "/gpol-reaper --version 1.2.3-rc.1 \\\n",
		"kubectl apply -f " + downloads + "/install.yaml\n",
		downloads + "/gpol-reaper_" + version + "_$platform.tar.gz",
		pinned,
	} {
		if err != nil || !strings.Contains(notes, want) {
			t.Errorf("want %q, got %v:\n%s", want, err, notes)
		}
	}
}
