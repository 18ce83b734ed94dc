package remedies

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	api "github.com/gpol-reaper/gpol-reaper/internal/api/v1alpha1"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:-][A-Za-z0-9_./:=,-]*$`)

// Shell returns a command line that is safe to paste. Some kinds, such as
// RoleBindings, allow nearly any character in a name.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if !strings.Contains(word, "  ") && !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsPrint(r) || r == '\\' || r == '`' }) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// A terminal acts on pasted control characters, and fish on backslashes, even inside quotes.
	// A backtick would end the code in a text, and a page or a table would show two spaces as one.
	var escaped strings.Builder
	for _, b := range []byte(word) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	return "$'" + escaped.String() + "'"
}

// Target returns the arguments that name an object to kubectl and to explain.
func Target(ref api.ObjectRef) []string {
	// The labels behind a reference are anyone's to write, and a kind must not become a flag.
	kind := strings.TrimLeft(strings.ToLower(ref.GroupVersionKind().GroupKind().String()), "-")
	words := []string{kind + "/" + ref.Name}
	if ref.Namespace != "" {
		words = append(words, "-n", ref.Namespace)
	}
	return words
}
