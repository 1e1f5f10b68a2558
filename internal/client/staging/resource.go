package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	"github.com/treadle-ml/treadle/internal/job/archive"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A resource is one way to read an item of a list of files.
type resource struct {
	source, name string
	unpack       bool
}

// parseResource reads TonY's SOURCE[::NAME][#archive], and if that may be meant, also Spark's SOURCE#NAME.
func parseResource(text string) []resource {
	const mark = "#archive"
	var tony resource
	if cut := len(text) - len(mark); cut >= 0 && strings.EqualFold(text[cut:], mark) {
		text, tony.unpack = text[:cut], true
	}
	// An IPv6 address has colons of its own.
	if cut := strings.LastIndex(text, "::"); cut >= 0 && !strings.Contains(text[cut:], "]") {
		text, tony.name = text[:cut], text[cut+len("::"):]
	}
	tony.source = text
	if cut := strings.LastIndex(text, "#"); cut > 0 && !tony.unpack && tony.name == "" {
		return []resource{tony, {text[:cut], text[cut+1:], archive.FormatOfName(text[:cut]) != ""}}
	}
	return []resource{tony}
}

var fileSystem = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:/(/[^/]*)?`)

func hasScheme(name string) bool { return fileSystem.MatchString(name) }

// find describes a path as the user wrote it. Without a scheme it is on this machine.
func (p *Plan) find(ctx context.Context, name string) (_ storage.Info, err error) {
	if name == "" {
		return storage.Info{}, errors.New("the source is missing")
	}
	if hasScheme(name) {
		name = storage.Resolve(p.manifest.Hadoop.DefaultFS(), name)
	} else if name, err = filepath.Abs(name); err != nil {
		return storage.Info{}, err
	}
	return p.store.Stat(ctx, name)
}

// findResource takes the first reading whose source exists.
func (p *Plan) findResource(
	ctx context.Context, text string, onCluster bool,
) (found resource, info storage.Info, err error) {
	var readings []resource
	for _, reading := range parseResource(text) {
		if onCluster && !hasScheme(reading.source) && reading.source != "" && !storage.IsLocal(p.manifest.Base) {
			readings = append(readings, resource{
				storage.Resolve(p.manifest.Base, reading.source), reading.name, reading.unpack,
			})
		}
		readings = append(readings, reading)
	}
	for _, found = range readings {
		info, err = p.find(ctx, found.source)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return found, info, err
}

func (p *Plan) addResource(ctx context.Context, list jobspec.FileList, text string) error {
	found, info, err := p.findResource(ctx, text, list.Optional)
	if list.Optional && errors.Is(err, fs.ErrNotExist) {
		p.warnf("%s: %s is left out, because it does not exist", list.Origin, text)
		return nil
	} else if err != nil {
		return err
	}
	fetched := hasScheme(found.source)
	if !info.IsDir || !fetched {
		file := File{
			Name: path.Clean(cmp.Or(found.name, info.Name())), Type: list.Type, Archive: found.unpack || info.IsDir,
		}
		return p.add(list.Origin, file, info, fetched)
	}
	if found.name != "" || found.unpack {
		return fmt.Errorf(
			"the files in %s are placed one by one, so it can be neither renamed nor unpacked; name a file in it",
			info.Path)
	}
	children, err := p.store.List(ctx, info.Path)
	if err != nil {
		return err
	}
	children = slices.DeleteFunc(children, func(child storage.Info) bool { return child.IsDir })
	if len(children) == 0 {
		p.warnf("%s: %s adds nothing, since only the files directly in it are shipped", list.Origin, text)
	}
	for _, child := range children {
		if err := p.add(list.Origin, File{Name: child.Name(), Type: list.Type}, child, true); err != nil {
			return err
		}
	}
	return nil
}

// nodesCanFetch is sure only of what a NodeManager needs anyway. Whether it has a connector and
// credentials for some bucket cannot be seen from here.
func (p *Plan) nodesCanFetch(name string) bool {
	name = p.store.Target(name)
	return !p.manifest.Local && yarn.CheckFileName(path.Base(name)) == nil &&
		(storage.IsLocal(name) || strings.HasPrefix(name, "hdfs://") ||
			fileSystem.FindString(name) == fileSystem.FindString(p.store.Target(p.root)))
}
