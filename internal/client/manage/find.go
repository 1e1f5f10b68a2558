package manage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/submitter"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const searchAdvice = "if it was submitted with treadle.staging.dir or treadle.history.dir, give the same with --conf"

func isLocal(id string) bool { return strings.HasPrefix(id, "local_") }

// A Finder looks for a user's jobs in the folders that the settings name, and in those that this machine's pointers
// name. It is not safe for concurrent use.
type Finder struct {
	settings  *jobspec.Spec
	sites     map[siteKey]*site
	onlyLocal bool
}

type siteKey struct {
	local       bool
	hadoopFiles string
}

// A site is somewhere that runs jobs, which is this machine or a cluster, with the user's folders there.
type site struct {
	// manifest belongs to no job. It holds the user and the Hadoop configuration.
	manifest        *jobmanifest.Manifest
	store           *storage.Store
	jobs, histories string
	// client is nil for this machine.
	client *yarn.Client
	// unreachable is the error of the ResourceManager, if it was asked for a list and did not answer.
	unreachable error
}

var errNoCluster = errors.New("there is no cluster to ask")

// NewFinder takes --conf and --conf_file from flags.
func NewFinder(ctx context.Context, flags jobspec.Flags) (*Finder, error) {
	fetched, discard, err := submitter.FetchConfFile(ctx, flags)
	if err != nil {
		return nil, err
	}
	defer discard()
	settings, err := jobspec.Settings(fetched)
	return &Finder{settings: settings, sites: map[siteKey]*site{}}, err
}

// Close drops the connections, which the jobs that were found share.
func (f *Finder) Close() {
	for _, each := range f.sites {
		_ = each.store.Close() // every file has been closed
		if each.client != nil {
			each.client.Close()
		}
	}
}

func (f *Finder) site(local bool, hadoopFiles []string) (*site, error) {
	if f.onlyLocal && !local {
		return nil, errNoCluster
	}
	key := siteKey{local, strings.Join(hadoopFiles, "\x00")}
	if known := f.sites[key]; known != nil {
		return known, nil
	}
	spec := *f.settings
	spec.HadoopFiles = hadoopFiles
	s := &site{manifest: &jobmanifest.Manifest{Local: local, Spec: &spec}}
	home, err := submitter.Resolve(s.manifest)
	if err != nil {
		return nil, err
	}
	if !local {
		s.client, err = yarn.NewClient(s.manifest.Hadoop, s.manifest.User)
		if err != nil {
			return nil, jobspec.Usagef("%w: %w", errNoCluster, err)
		}
	}
	s.jobs, s.histories = jobmanifest.Folders(&spec, s.manifest.Base, home)
	s.store = s.manifest.OpenStore()
	f.sites[key] = s
	return s, nil
}

// A location is where a job's two folders are, if they exist.
type location struct {
	*site
	id, folder, history string
}

func (s *site) location(id string) location {
	return location{s, id, storage.Join(s.jobs, id), storage.Join(s.histories, id)}
}

// pointedTo returns the location that a pointer names. It is false if the pointer is to another cluster than the one
// that is configured now.
func (f *Finder) pointedTo(id string, p pointer) (location, bool) {
	s, err := f.site(isLocal(id), p.HadoopFiles)
	reachable := err == nil && (isLocal(id) || s.manifest.Hadoop.DefaultFS() == p.FileSystem)
	return location{s, id, p.Folder, p.History}, reachable
}

// Find returns a job that its cluster knows, or that has a history.
func (f *Finder) Find(ctx context.Context, id string) (*Job, error) {
	if !jobmanifest.IsJobID(id) {
		return nil, jobspec.Usagef(
			"%q is not a job's id, such as application_1700000000000_0001; `treadle list` shows them", id)
	}
	if p, found := readPointer(id); found {
		if where, reachable := f.pointedTo(id, p); reachable {
			if job, err := where.open(ctx); err == nil && job.checkExists(ctx) == nil {
				return job, nil
			}
		}
	}
	s, err := f.site(isLocal(id), f.settings.HadoopFiles)
	if err != nil {
		return nil, err
	}
	job, err := s.location(id).open(ctx)
	if err != nil {
		return nil, err
	}
	if err := job.checkExists(ctx); !errors.Is(err, fs.ErrNotExist) {
		return job, err
	}
	if !isLocal(id) {
		if _, err := job.cluster.appStatus(ctx); !errors.Is(err, yarn.ErrUnknownApplication) {
			return job, err
		}
	}
	return nil, fmt.Errorf("there is no job %s in %s; %s", id, s.histories, searchAdvice)
}

// checkExists gives an error that matches fs.ErrNotExist for a job that has neither staged files nor a history.
func (j *Job) checkExists(ctx context.Context) error {
	if j.manifest != nil {
		return nil
	}
	_, err := j.store.Stat(ctx, j.history)
	return err
}

func (l location) open(ctx context.Context) (*Job, error) {
	var cluster Cluster = &localCluster{store: l.store, folder: l.folder}
	if l.client != nil {
		id, err := yarn.ParseApplicationID(l.id)
		if err != nil {
			return nil, jobspec.UsageError{Cause: err}
		}
		cluster = OnYARN(l.client, id)
	}
	manifest, err := jobmanifest.Fetch(ctx, l.store, l.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return &Job{id: l.id, folder: l.folder, history: l.history, store: l.store, cluster: cluster, location: l}, nil
	} else if err != nil {
		return nil, err
	}
	job, err := New(manifest, l.store, cluster)
	job.location = l
	return job, err
}

// ResourceManager returns a client of the user's cluster, and that cluster's configuration. The client is valid until
// the finder is closed, and is nil if no cluster is configured.
func (f *Finder) ResourceManager() (*yarn.Client, hadoopconf.Conf, error) {
	s, err := f.site(false, f.settings.HadoopFiles)
	if errors.Is(err, errNoCluster) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	return s.client, s.manifest.Hadoop, nil
}

// Storage returns a store that acts as the user, with the finder's Hadoop settings. It is valid until the finder is
// closed.
func (f *Finder) Storage() (*storage.Store, error) {
	s, err := f.site(true, f.settings.HadoopFiles)
	if err != nil {
		return nil, err
	}
	return s.store, nil
}
