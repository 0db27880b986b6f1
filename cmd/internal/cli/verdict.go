package cli

import "strings"

// verdictWidth is two lines of a terminal.
const verdictWidth = 2 * 80

// withVerdict ends an answer with its verdict, so that `tail -1` finds it.
func (a *app) withVerdict(above, word string, good bool, message string) string {
	line, notes := fitVerdict(printable(message), verdictWidth-len(word+": "), good, above)
	for _, note := range notes {
		above += "note: " + note + "\n"
	}
	return above + a.headline(word, good) + ": " + line + "\n"
}

// fitVerdict keeps the first clauses of a long message, which say most. The others become notes, but for
// the causes of a no that are shown already. What a yes leaves out is never dropped, and its line tells of it.
func fitVerdict(message string, room int, good bool, shown string) (line string, notes []string) {
	if fit(message, room) == message {
		return message, nil
	}
	const separator, cutOff = "; ", "..."
	more := " (more above)"
	if good {
		more = "; see the notes above"
	}
	line, rest := fit(message, room-len(more+cutOff)), message
	end := strings.LastIndex(line, separator)
	if end >= 0 {
		rest = message[end+len(separator):]
	}
	if end >= room/2 {
		line = line[:end]
	} else {
		line = strings.TrimRight(line[:max(strings.LastIndex(line, " "), 0)], ",:;") + cutOff
	}
	for clause := range strings.SplitSeq(rest, separator) {
		_, why, hasCause := strings.Cut(clause, ": ")
		if good || !strings.Contains(shown, clause) && (!hasCause || !strings.Contains(shown, why)) {
			notes = append(notes, clause)
		}
	}
	return line + more, notes
}

// headline colours the word that sums up an answer.
func (a *app) headline(word string, good bool) string {
	word = printable(word)
	switch {
	case a.terminalWidth(a.Stdout) == 0 || a.Getenv("NO_COLOR") != "":
		return word
	case good:
		return "\x1b[1;32m" + word + "\x1b[0m"
	}
	return "\x1b[1;31m" + word + "\x1b[0m"
}
