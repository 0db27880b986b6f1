package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rvobserver/rvobserver/internal/input"
)

// maxInputBytes keeps the command within 1 GiB of memory, whatever the shape of the input.
const maxInputBytes = 48 << 20

// inputs reads the files of one question.
// That comes before the timeout starts, since the command that feeds a pipe may be slow.
type inputs struct {
	*app
	recursive bool

	bytes     int64
	usedStdin bool
	// unread are the folders that hold manifests, and were not read. given are the paths of the flags.
	unread, given []string
}

// leftOut is for the verdict line.
func (in *inputs) leftOut() []string {
	unread := slices.DeleteFunc(in.unread, func(path string) bool { return slices.Contains(in.given, path) })
	switch len(unread) {
	case 0:
		return nil
	case 1:
		return []string{"without -R, the folder " + unread[0] + " was left out"}
	default:
		return []string{fmt.Sprintf("without -R, %d folders were left out, such as %s", len(unread), unread[0])}
	}
}

// read takes the paths of one flag. folders says whether a path may be a folder.
func (in *inputs) read(ctx context.Context, flag string, paths []string, folders bool) (files []input.File, _ error) {
	for _, path := range paths {
		in.given = append(in.given, filepath.Clean(path))
		names, err := in.expand(path, folders)
		for i := 0; i < len(names) && err == nil; i++ {
			var file input.File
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
		return nil, fmt.Errorf("is a URL, which is not fetched: pipe it in, as in curl -fsSL URL | %s check latest -f -",
			in.commandName())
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

// list picks the files of a folder.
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
		case entry.IsDir():
			if !strings.HasPrefix(entry.Name(), ".") && mayHoldManifests(path) {
				in.unread = append(in.unread, path)
			}
		case input.IsManifestName(entry.Name()):
			// Opening a named pipe would wait for a writer.
			if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
				return nil, fmt.Errorf("%s is not a regular file: move it out of the folder", path)
			}
			names = append(names, path)
		}
	}
	return names, nil
}

func mayHoldManifests(folder string) (may bool) {
	_ = filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if may = err != nil || input.IsManifestName(path); may {
			return fs.SkipAll
		}
		return nil
	})
	return may
}

func (in *inputs) readFile(ctx context.Context, path string) (input.File, error) {
	name := path
	if path == "-" {
		if in.usedStdin {
			return input.File{}, errors.New("standard input can be read only once")
		}
		name, in.usedStdin, in.stdinUnavailable = "standard input", true, "it holds the input of -f -"
	}
	type result struct {
		data []byte
		err  error
	}
	in.limitMemory()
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
		return input.File{}, ctx.Err()
	}
	if in.bytes += int64(len(r.data)); in.bytes > maxInputBytes {
		return input.File{}, fmt.Errorf("the input is larger than the limit of %d MiB: check it in parts", maxInputBytes>>20)
	}
	return input.File{Name: name, Data: r.data}, r.err
}
