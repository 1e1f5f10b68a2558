package manage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/treadle-ml/treadle/internal/client/staging"
	"github.com/treadle-ml/treadle/internal/hadoop/yarn"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
	"github.com/treadle-ml/treadle/internal/storage"
)

const searchAdvice = "if it was submitted with treadle.staging.dir or treadle.history.dir, give the same with --conf"

func isLocal(id string) bool { return strings.HasPrefix(id, "local_") }

// A Finder looks for a user's jobs where settings, or this machine's pointers, say that they are.
// It is not safe for concurrent use.
type Finder struct {
	settings  *jobspec.Spec
	sites     map[siteKey]*site
	onlyLocal bool
}

type siteKey struct {
	local       bool
	hadoopFiles string
}

// A site is this machine or a cluster, as a submitter sees it.
type site struct {
	submitter       *staging.Manifest
	store           *storage.Store
	jobs, histories string
	// client is nil for this machine.
	client *yarn.Client
	// unreachable is why its ResourceManager did not answer, if it was asked for a list.
	unreachable error
}

var errNoCluster = errors.New("there is no cluster to ask")

// NewFinder takes --conf and --conf_file from flags.
func NewFinder(ctx context.Context, flags jobspec.Flags) (*Finder, error) {
	fetched, discard, err := FetchConfFile(ctx, flags)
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
	s := &site{submitter: &staging.Manifest{Local: local, Spec: &spec}}
	home, err := ResolveSubmitter(s.submitter)
	if err != nil {
		return nil, err
	}
	if !local {
		s.client, err = yarn.NewClient(s.submitter.Hadoop, s.submitter.User)
		if err != nil {
			return nil, jobspec.Usagef("%w: %w", errNoCluster, err)
		}
	}
	s.jobs, s.histories = staging.Folders(&spec, s.submitter.Base, home)
	s.store, f.sites[key] = s.submitter.OpenStore(), s
	return s, nil
}

// A place is where a job's folders are, if anywhere.
type place struct {
	*site
	id, folder, history string
}

func (s *site) place(id string) place {
	return place{s, id, storage.Join(s.jobs, id), storage.Join(s.histories, id)}
}

// pointedTo is false unless the pointer is to the cluster that is configured now.
func (f *Finder) pointedTo(id string, p pointer) (place, bool) {
	s, err := f.site(isLocal(id), p.HadoopFiles)
	return place{s, id, p.Folder, p.History}, err == nil &&
		(isLocal(id) || s.submitter.Hadoop.DefaultFS() == p.FileSystem)
}

// Find returns a job that its cluster knows, or that has a history.
func (f *Finder) Find(ctx context.Context, id string) (*Job, error) {
	if !staging.IsJobID(id) {
		return nil, jobspec.Usagef(
			"%q is not a job's id, such as application_1700000000000_0001; `treadle list` shows them", id)
	}
	if p, found := readPointer(id); found {
		if where, reachable := f.pointedTo(id, p); reachable {
			if job, err := where.open(ctx); err == nil && job.exists(ctx) == nil {
				return job, nil
			}
		}
	}
	s, err := f.site(isLocal(id), f.settings.HadoopFiles)
	if err != nil {
		return nil, err
	}
	job, err := s.place(id).open(ctx)
	if err != nil {
		return nil, err
	}
	if err := job.exists(ctx); !errors.Is(err, fs.ErrNotExist) {
		return job, err
	}
	if !isLocal(id) {
		if _, err := job.cluster.standing(ctx); !errors.Is(err, yarn.ErrUnknownApplication) {
			return job, err
		}
	}
	return nil, fmt.Errorf("there is no job %s in %s; %s", id, s.histories, searchAdvice)
}

func (j *Job) exists(ctx context.Context) error {
	if j.manifest != nil {
		return nil
	}
	_, err := j.store.Stat(ctx, j.history)
	return err
}

func (p place) open(ctx context.Context) (*Job, error) {
	var cluster Cluster = &localCluster{store: p.store, folder: p.folder}
	if p.client != nil {
		id, err := yarn.ParseApplicationID(p.id)
		if err != nil {
			return nil, jobspec.UsageError{Cause: err}
		}
		cluster = OnYARN(p.client, id)
	}
	manifest, err := staging.Fetch(ctx, p.store, p.folder)
	if errors.Is(err, fs.ErrNotExist) {
		return &Job{id: p.id, folder: p.folder, history: p.history, store: p.store, cluster: cluster, place: p}, nil
	} else if err != nil {
		return nil, err
	}
	job, err := New(manifest, p.store, cluster)
	job.place = p
	return job, err
}
