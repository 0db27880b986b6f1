package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/rvobserver/rvobserver/internal/resource"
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

// firstWord cuts a key short of any value that a missing space joined to it, which may be a password.
func firstWord(key string) string {
	if i := strings.IndexAny(key, ":= \t"); i >= 0 {
		key = key[:i]
	}
	return key[:min(len(key), 64)]
}

// explainSyntax adds to the decoder's error the likely cause, where that is one that the eye misses.
func explainSyntax(data []byte, err error) string {
	// An unquoted password that starts with * is taken for an alias, which the error would name.
	reason := regexp.MustCompile(`anchor '.*`).ReplaceAllString(err.Error(), "anchor: put quotes around a value that starts with *")
	reason = strings.TrimPrefix(reason, "yaml: ")
	for i, line := range strings.Split(string(data), "\n") {
		switch start := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(start, "\t") && strings.TrimSpace(start) != "":
			return fmt.Sprintf("%s; line %d is indented with a tab: use spaces", reason, i+1)
		case strings.HasPrefix(start, "```"):
			return fmt.Sprintf("%s; line %d is a Markdown fence: remove it", reason, i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf("%s; line %d has a no-break space: type a plain one", reason, i+1)
		}
	}
	return reason
}
