package config

import (
	"bytes"
	"maps"
	"sync"
)

// Live keeps the settings of serve in step with the file and the ConfigMap.
// Each of the two has its own last good version, so a broken one does not hold up the other.
type Live struct {
	loader *Loader
	apply  func(Settings) error
	report func(err error, allGood bool)

	mu           sync.Mutex
	good, wanted inputs
	unreadable   bool
}

type inputs struct {
	file      []byte
	configMap map[string]string
}

// NewLive starts from the file's text as Load gave it. apply must change nothing when it fails.
// report gets the outcome of each change, and whether both sources are now in force.
// Neither is called concurrently.
func NewLive(l *Loader, file []byte, apply func(Settings) error, report func(err error, allGood bool)) *Live {
	return &Live{loader: l, apply: apply, report: report, good: inputs{file: file}, wanted: inputs{file: file}}
}

// FileChanged fits FollowFile.
func (v *Live) FileChanged(text []byte, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.unreadable = err != nil; v.unreadable {
		v.report(err, false)
		return
	}
	v.wanted.file = text
	v.settle(inputs{file: text, configMap: v.good.configMap})
}

// ConfigMapChanged fits ConfigMap.Follow.
func (v *Live) ConfigMapChanged(data map[string]string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.wanted.configMap = data
	v.settle(inputs{file: v.good.file, configMap: data})
}

// settle puts both sources in force as they stand, or failing that the one that changed.
func (v *Live) settle(changeAlone inputs) {
	err := v.try(v.wanted)
	if err != nil && !changeAlone.equal(v.wanted) {
		err = v.try(changeAlone)
	}
	v.report(err, !v.unreadable && v.good.equal(v.wanted))
}

func (v *Live) try(in inputs) error {
	s, err := v.loader.Resolve(in.file, in.configMap)
	if err == nil {
		err = v.apply(s)
	}
	if err == nil {
		v.good = in
	}
	return err
}

func (in inputs) equal(other inputs) bool {
	return bytes.Equal(in.file, other.file) && maps.Equal(in.configMap, other.configMap)
}
