package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rvobserver/rvobserver/internal/question"
)

const maxInputBytes = 256 << 20

// inputs reads the files of one question. That comes before the timeout starts, since the command that feeds a pipe may be slow.
type inputs struct {
	*app
	recursive bool

	bytes     int64
	usedStdin bool
	// warnings name what may hold objects, and was not read.
	warnings []string
}

// read takes the paths of one flag. With folders, they may be such.
func (in *inputs) read(ctx context.Context, flag string, paths []string, folders bool) (files []question.File, _ error) {
	for _, path := range paths {
		names, err := in.expand(path, folders)
		for i := 0; i < len(names) && err == nil; i++ {
			var file question.File
			file, err = in.readFile(ctx, names[i])
			files = append(files, file)
		}
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return files, nil
}

func (in *inputs) expand(path string, folders bool) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		return nil, fmt.Errorf("is a URL, which is not fetched: pipe it in, as in curl -fsSL URL | %s check latest -f -", in.commandName())
	case path == "-" || err != nil || !info.IsDir():
		return []string{path}, nil
	case !folders:
		return nil, fmt.Errorf("%s is a folder: for its manifests, ask check latest -f", path)
	}
	names, err := in.list(path)
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("the folder %s holds no .yaml, .yml or .json file", path)
		if !in.recursive {
			err = fmt.Errorf("%w: for the folders within it, add -R", err)
		}
	}
	return names, err
}

// list picks the files of a folder as kubectl does.
func (in *inputs) list(folder string) (names []string, _ error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		switch path := filepath.Join(folder, entry.Name()); {
		case entry.IsDir() && in.recursive:
			inner, err := in.list(path)
			if err != nil {
				return nil, err
			}
			names = append(names, inner...)
		case entry.IsDir() && !strings.HasPrefix(entry.Name(), "."):
			in.warnings = append(in.warnings, "the folder "+path+" was not read: add -R")
		case entry.IsDir():
		case question.IsManifestName(entry.Name()):
			names = append(names, path)
		case question.IsManifestName(strings.ToLower(entry.Name())):
			in.warnings = append(in.warnings, path+" was not read, as kubectl would not read it: its ending is not in lower case")
		}
	}
	return names, nil
}

func (in *inputs) readFile(ctx context.Context, path string) (question.File, error) {
	name := path
	if path == "-" {
		if in.usedStdin {
			return question.File{}, errors.New("standard input can be read only once")
		}
		name, in.usedStdin, in.stdinUnavailable = "standard input", true, "it holds the input of -f -"
	}
	type result struct {
		data []byte
		err  error
	}
	room := maxInputBytes - in.bytes
	r, ok := await(ctx, 0, func() result {
		input := in.Stdin
		if path != "-" {
			f, err := os.Open(path)
			if err != nil {
				return result{err: err}
			}
			defer f.Close()
			input = f
		} else if f, ok := input.(*os.File); ok && in.terminalWidth(f) > 0 {
			in.printError("reading the input from the terminal; end it with Ctrl-D")
		}
		data, err := io.ReadAll(io.LimitReader(input, room+1))
		return result{data, err}
	})
	if !ok {
		return question.File{}, ctx.Err()
	}
	if in.bytes += int64(len(r.data)); in.bytes > maxInputBytes {
		return question.File{}, fmt.Errorf("is larger than %d MiB: check it in parts, or ask for latest", maxInputBytes>>20)
	}
	return question.File{Name: name, Data: r.data}, r.err
}
