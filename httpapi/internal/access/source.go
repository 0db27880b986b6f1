package access

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"go.uber.org/zap"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apiserver/pkg/authentication/token/tokenfile"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"
)

// source is a value read from files that may be replaced while the service runs.
type source[T any] struct {
	flag  string
	paths []string
	parse func(contents [][]byte) (*T, error)
	value atomic.Pointer[T]

	// contents is what value was made of, and lastError the last error logged.
	contents  [][]byte
	lastError string
}

func newSource[T any](flag string, parse func([][]byte) (*T, error), paths ...string) (*source[T], error) {
	s := &source[T]{flag: flag, paths: paths, parse: parse}
	if _, err := s.read(); err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return s, nil
}

func (s *source[T]) get() *T { return s.value.Load() }

func (s *source[T]) read() (changed bool, err error) {
	contents := make([][]byte, len(s.paths))
	for i, path := range s.paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return false, err
		}
		// Editors on Windows add a byte order mark, or save as UTF-16.
		if contents[i], _, err = transform.Bytes(textunicode.BOMOverride(transform.Nop), data); err != nil {
			return false, fmt.Errorf("%s: %w", path, err)
		}
	}
	if slices.EqualFunc(contents, s.contents, bytes.Equal) {
		return false, nil
	}
	value, err := s.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(s.paths, ", "), err)
	}
	s.contents = contents
	s.value.Store(value)
	return true, nil
}

// reload reads the files again, and keeps the last good value if that fails. It does nothing on a nil source.
func (s *source[T]) reload(log *zap.Logger) {
	if s == nil {
		return
	}
	changed, err := s.read()
	switch {
	case err == nil:
		s.lastError = ""
		if changed {
			log.Info("reloaded", zap.String("setting", s.flag))
		}
	case err.Error() != s.lastError:
		s.lastError = err.Error()
		log.Error("cannot reload; the last good contents stay in force", zap.String("setting", s.flag), zap.Error(err))
	}
}

func parseKeyPair(contents [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return nil, fmt.Errorf("want a PEM certificate and its key: %w", err)
	}
	return &pair, nil
}

func parseAuthorities(contents [][]byte) (*x509.CertPool, error) {
	pool, err := cert.NewPoolFromBytes(contents[0])
	if err != nil {
		return nil, fmt.Errorf("want one or more PEM certificates: %w", err)
	}
	return pool, nil
}

// parseTokens reads kube-apiserver's format, and forgives spaces and comments, which its own
// reader would make part of a token. No error quotes the file. An empty file admits nobody.
func parseTokens(contents [][]byte) (*tokenfile.TokenAuthenticator, error) {
	const form = `want token,user,uid or token,user,uid,"group1,group2"`
	users := map[string]*user.DefaultInfo{}
	number := 0
	for line := range strings.Lines(string(contents[0])) {
		number++
		line = strings.TrimSpace(line)
		if strings.Contains(line, "\r") {
			return nil, fmt.Errorf("line %d ends in CR alone: save the file with LF or CRLF for line ends", number)
		}
		if line == "" || line[0] == '#' {
			continue
		}
		reader := csv.NewReader(strings.NewReader(line))
		reader.TrimLeadingSpace = true
		record, err := reader.Read()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("line %d has a stray quote: %s", number, form)
		}
		trimAll(record)
		switch {
		case len(record) < 3 || record[0] == "" || record[1] == "":
			return nil, fmt.Errorf("line %d: %s", number, form)
		case strings.EqualFold(record[0], "token"):
			return nil, fmt.Errorf("line %d is a header, whose first word would let anybody in: remove it", number)
		case strings.ContainsFunc(record[0], unicode.IsSpace):
			return nil, fmt.Errorf("line %d: a token cannot hold a space", number)
		case users[record[0]] != nil:
			return nil, fmt.Errorf("line %d repeats the token of an earlier line", number)
		}
		info := &user.DefaultInfo{Name: record[1], UID: record[2]}
		if len(record) > 3 && record[3] != "" {
			info.Groups = strings.Split(record[3], ",")
			trimAll(info.Groups)
		}
		users[record[0]] = info
	}
	return tokenfile.New(users), nil
}

func trimAll(texts []string) {
	for i, text := range texts {
		texts[i] = strings.TrimSpace(text)
	}
}
