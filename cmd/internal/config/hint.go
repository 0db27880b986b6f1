package config

import (
	"fmt"
	"strings"

	"github.com/rvobserver/rvobserver/internal/core/resource"
)

// Nearest returns the name that the misspelt one probably stands for, or "".
func Nearest(misspelt string, names []string) string {
	bare := strings.NewReplacer("-", "", "_", "")
	misspelt = bare.Replace(strings.ToLower(firstWord(misspelt)))
	nearest, best := "", min((len(misspelt)+1)/3, 3)+1
	for _, name := range names {
		if d := resource.Distance(misspelt, bare.Replace(name)); d < best {
			nearest, best = name, d
		}
	}
	return nearest
}

func unknown(key string, names []string) string {
	text := fmt.Sprintf("%q is not a setting", firstWord(key))
	if near := Nearest(key, names); near == firstWord(key) {
		return fmt.Sprintf("%s needs a colon and a space before its value", near)
	} else if near != "" {
		text += " (did you mean " + near + "?)"
	}
	return text
}

// firstWord drops any value that a missing space joined to the key, since it may be a password.
func firstWord(key string) string {
	if i := strings.IndexAny(key, ":= \t"); i >= 0 {
		key = key[:i]
	}
	return key[:min(len(key), 64)]
}
