package cli

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// The chart accepts Kubernetes 1.30, which refuses a field selector on a custom resource's own fields.
func TestNoPrintedCommandSelectsCleanupsByField(t *testing.T) {
	selector, root := regexp.MustCompile(`cleanups?\b.*--field-selector\W+(spec|status)\.`), os.DirFS("../..")
	for _, dir := range []string{"internal", "docs", "manifests"} {
		if err := fs.WalkDir(root, dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(name, "_test.go") || path.Ext(name) == ".png" {
				return err
			}
			text, err := fs.ReadFile(root, name)
			if found := selector.Find(text); found != nil {
				t.Errorf("%s has %q: select by label", name, found)
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
}
