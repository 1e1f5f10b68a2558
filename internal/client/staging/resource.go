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
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

// A resource is one interpretation of an entry in a list of files, such as tony.containers.resources.
type resource struct {
	source, name string
	unpack       bool
}

// parseResource interprets text as TonY's SOURCE[::NAME][#archive], and then, if it fits, as Spark's SOURCE#NAME.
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
		spark := resource{source: text[:cut], name: text[cut+1:], unpack: archive.FormatOfName(text[:cut]) != ""}
		return []resource{tony, spark}
	}
	return []resource{tony}
}

var fileSystem = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:/(/[^/]*)?`)

func hasScheme(name string) bool { return fileSystem.MatchString(name) }

// find looks up a path as the user wrote it. A path without a scheme is on this machine.
func (p *Plan) find(ctx context.Context, name string) (storage.Info, error) {
	if name == "" {
		return storage.Info{}, errors.New("the source is missing")
	}
	if hasScheme(name) {
		return p.store.Stat(ctx, storage.Resolve(p.manifest.Hadoop.DefaultFS(), name))
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return storage.Info{}, err
	}
	return p.store.Stat(ctx, name)
}

// findResource returns the first interpretation of text whose source exists. With onCluster, a path without a scheme
// is looked for on the cluster before this machine.
func (p *Plan) findResource(
	ctx context.Context, text string, onCluster bool,
) (found resource, info storage.Info, err error) {
	var candidates []resource
	for _, candidate := range parseResource(text) {
		if onCluster && !hasScheme(candidate.source) && candidate.source != "" && !storage.IsLocal(p.manifest.Base) {
			remote := candidate
			remote.source = storage.Resolve(p.manifest.Base, candidate.source)
			candidates = append(candidates, remote)
		}
		candidates = append(candidates, candidate)
	}
	for _, found = range candidates {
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
	preferInPlace := hasScheme(found.source)
	if !info.IsDir || !preferInPlace {
		file := jobmanifest.File{
			Name: path.Clean(cmp.Or(found.name, info.Name())), Type: list.Type, Archive: found.unpack || info.IsDir,
		}
		return p.add(list.Origin, file, info, preferInPlace)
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
		file := jobmanifest.File{Name: child.Name(), Type: list.Type}
		if err := p.add(list.Origin, file, child, true); err != nil {
			return err
		}
	}
	return nil
}

// nodesCanFetch is true only of the file systems that a NodeManager must be able to read anyway. The client cannot
// see whether a node has a connector and credentials for some other bucket.
func (p *Plan) nodesCanFetch(name string) bool {
	name = p.store.Target(name)
	return !p.manifest.Local && yarn.CheckFileName(path.Base(name)) == nil &&
		(storage.IsLocal(name) || strings.HasPrefix(name, "hdfs://") ||
			fileSystem.FindString(name) == fileSystem.FindString(p.store.Target(p.root)))
}
