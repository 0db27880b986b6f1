package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rvobserver/rvobserver/cmd/internal/config"
	"github.com/rvobserver/rvobserver/internal/sandbox/golden"
)

const flagsIntroduction = `# Flags

Every flag of every command. [Configuration](../configuration.md) says how settings combine. In the last column:

- A *setting* is also a variable and a key of the config file: ` + "`--max-lag`, `RVOBSERVER_MAX_LAG`, `max-lag`" + `.
- A setting *per cluster* may stand under a named cluster, and ` + "`serve`" + ` follows a change of a *live* one at once.
- *etcdctl* marks those that also come from its ` + "`ETCDCTL_*`" + ` variables.
`

func TestReferenceOfFlags(t *testing.T) {
	type row struct{ group, flag, meaning, traits string }
	var groups []string
	var rows []row
	commands := map[row][]string{}
	for _, cmd := range new(app).rootCommand().Commands() {
		cmd.Flags().SortFlags = false
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Hidden {
				return
			}
			value, meaning := pflag.UnquoteUsage(f)
			r := row{groupOf(f), strings.TrimSpace("--" + f.Name + " " + value), meaning, strings.Join(f.Annotations[config.SettingAnnotation], ", ")}
			if f.Shorthand != "" {
				r.flag = "-" + f.Shorthand + ", " + r.flag
			}
			if f.DefValue != "" {
				r.meaning += " (default " + f.DefValue + ")"
			}
			if !slices.Contains(groups, r.group) {
				groups = append(groups, r.group)
			}
			if commands[r] == nil {
				rows = append(rows, r)
			}
			commands[r] = append(commands[r], cmd.Name())
		})
	}
	page := golden.Header + flagsIntroduction
	for _, group := range groups {
		page += "\n## " + group + "\n\n| Flag | Meaning | Commands | |\n|---|---|---|---|\n"
		for _, r := range rows {
			if r.group == group {
				page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", r.flag, strings.ReplaceAll(r.meaning, "*", `\*`), strings.Join(commands[r], ", "), r.traits)
			}
		}
	}
	golden.Check(t, "../../../docs/reference/flags.md", page)
}
