// Package input finds generating policies in files.
package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MaxSize is the most bytes that one file may have.
const MaxSize = 16 << 20

const stdinName = "standard input"

// Found is what the files held.
type Found struct {
	Policies []Policy
	// Skipped counts the documents of other kinds.
	Skipped int
	// Barren are the arguments in which there was no policy.
	Barren []string
}

// Read reads files, folders and "-". It fails if there is no policy in any of them.
func Read(paths []string, stdin io.Reader) (Found, error) {
	var found Found
	for _, path := range paths {
		before := len(found.Policies)
		var err error
		if path == "-" {
			path, err = stdinName, found.decode(stdinName, stdin)
		} else {
			err = found.walk(path)
		}
		if err != nil {
			return Found{}, err
		}
		if len(found.Policies) == before {
			found.Barren = append(found.Barren, path)
		}
	}
	if len(found.Policies) == 0 {
		return Found{}, fmt.Errorf("there is no GeneratingPolicy or NamespacedGeneratingPolicy in %s", strings.Join(found.Barren, ", "))
	}
	return found, nil
}

func (f *Found) walk(root string) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return f.file(root)
	}
	// The separator makes it follow a root that is a link.
	root += string(filepath.Separator)
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		hidden := err == nil && path != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			return nil
		}
		return f.file(path)
	})
}

func (f *Found) file(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.decode(path, file)
}

func (f *Found) decode(name string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case len(data) > MaxSize:
		return fmt.Errorf("%s is larger than the limit of %d MiB: split it", name, MaxSize>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	// YAML also ends a line at a lone CR. The decoder does not split documents there, and would drop all but the first.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for n := 1; ; n++ {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = f.add(name, document)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, explainText(text, fmt.Errorf("document %d: %w", n, err)))
		}
	}
}
