package staging

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treadle-ml/treadle/internal/client/filecache"
	"github.com/treadle-ml/treadle/internal/job/localize"
	jobmanifest "github.com/treadle-ml/treadle/internal/job/manifest"
	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// stageCached stages a job with a large file of its own, and returns the job and that file.
func (u *user) stageCached(name string) (*jobmanifest.Manifest, jobmanifest.File) {
	manifest := u.stage(shipping(u.write(name, large+name)))
	return manifest, fileNamed(manifest, name)
}

// stageEnded is stageCached for a job that has ended, and so has no staging folder.
func (u *user) stageEnded(name string) jobmanifest.File {
	manifest, file := u.stageCached(name)
	check(u.T, os.RemoveAll(manifest.Folder))
	return file
}

func (u *user) expectPresent(want map[string]bool) {
	u.Helper()
	for name, wanted := range want {
		if exists(name) != wanted {
			u.Errorf("%s: present is %t", name, !wanted)
		}
	}
}

func TestWhatIsUnusedForTheRetentionExpires(t *testing.T) {
	inBothModes(t, func(u *user) {
		old, reused := u.stageEnded("old"), u.stageEnded("reused")
		draft := u.write(filecache.NewDraft(".treadle/cache", keyOf("crashed"))+"/file", "")
		foreign := u.write(".treadle/cache/notes", "")
		metadataFiles, _ := filepath.Glob(".cache/treadle/*/*" + filecache.MetadataSuffix)
		u.age(week/2+time.Hour, ".treadle", ".cache")
		recent := u.stageEnded("recent")
		recentDraft := u.write(filecache.NewDraft(".treadle/cache", keyOf("busy"))+"/file", "")
		u.age(week/2, ".treadle", ".cache")

		forever := running("true")
		forever.CacheRetention = 0
		u.stage(forever)
		u.expectPresent(map[string]bool{old.Path: true})

		u.stageCached("reused")
		u.expectPresent(map[string]bool{
			old.Path: false, old.Marker: false, draft: false, metadataFiles[0]: false,
			reused.Path: true, recent.Path: true, recentDraft: true, foreign: true,
		})
		if notices, _ := filepath.Glob(".treadle/cache/*.expiring-*"); len(notices) > 0 {
			u.Error(notices)
		}
	})
}

func TestWhatOthersKeepInTheStagingFolderIsLeftAlone(t *testing.T) {
	inBothModes(t, func(u *user) {
		hash := strings.Repeat("a", 32)
		ours := u.stageEnded("data")
		foreign := map[string]string{"jobs/application_1_0002/job.json": `{"id": "application_1_0002"}`}
		for _, name := range []string{
			"cache/" + hash + "/model", "cache/" + hash + filecache.MarkerSuffix,
			"cache/" + hash + filecache.MetadataSuffix, "cache/.x.tmp", "cache/swept", "jobs/application_1_0001/checkpoint",
		} {
			foreign[name] = "theirs"
		}
		for name, content := range foreign {
			u.write(".treadle/"+name, content)
		}
		u.age(2*week, ".treadle")
		u.sweeper(week, filecache.Ended).Sweep(u.Context())
		u.expectPresent(map[string]bool{ours.Path: false})
		for name, want := range foreign {
			if got, err := os.ReadFile(".treadle/" + name); string(got) != want {
				u.Errorf("%s has %q, %v", name, got, err)
			}
		}
	})
}

// sweeper lists the cache now. The sweeper's cluster gives state for every job.
func (u *user) sweeper(retention time.Duration, state filecache.JobState) filecache.Sweeper {
	folder := filepath.Join(u.home, ".treadle/cache")
	cache, err := filecache.List(u.Context(), u.store, folder, u.write(".treadle/cache/clock", ""))
	check(u.T, err)
	return filecache.Sweeper{
		Store: u.store, Cache: cache, Retention: retention, Jobs: filepath.Join(u.home, ".treadle/jobs"),
		StateOf: func(context.Context, jobmanifest.Outline) filecache.JobState { return state },
	}
}

func TestAJobKeepsItsFilesWhileItMayRun(t *testing.T) {
	for name, test := range map[string]struct {
		local bool
		state filecache.JobState
		idle  time.Duration
		kept  bool
	}{
		"queued for weeks":            {false, filecache.MayRun, 3 * week, true},
		"killed":                      {false, filecache.Ended, time.Hour, false},
		"being submitted":             {false, filecache.Unknown, time.Hour, true},
		"forgotten by its cluster":    {false, filecache.Unknown, week, false},
		"local, between keep-alives":  {true, filecache.Ended, 2 * jobmanifest.KeepAliveInterval, true},
		"local, and silent for weeks": {true, filecache.MayRun, week, false},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.local = test.local
			manifest, file := u.stageCached("data")
			foreign := u.write(".treadle/jobs/not ours/file", "")
			u.age(test.idle, ".treadle")
			u.sweeper(time.Second, test.state).Sweep(t.Context())
			u.expectPresent(map[string]bool{manifest.Folder: test.kept, file.Path: test.kept, foreign: true})
		})
	}
}

func TestAMasterKeepsItsJobAlive(t *testing.T) {
	u := newUser(t)
	manifest, file := u.stageCached("data")
	u.age(2*week, ".treadle")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), jobmanifest.KeepAliveInterval+time.Second)
		defer cancel()
		manifest.KeepAlive(ctx, u.store)
	})
	markersOnly := u.sweeper(week, filecache.Ended)
	markersOnly.Jobs = ""
	markersOnly.Sweep(t.Context())
	u.age(2*time.Hour, ".treadle") // twice the interval between sweeps
	u.sweeper(week, filecache.Ended).Sweep(t.Context())
	u.expectPresent(map[string]bool{manifest.Folder: true, file.Path: true})
}

func TestASweepGivesWayToALaterSubmission(t *testing.T) {
	u := newUser(t)
	file := u.stageEnded("data")
	u.age(2*week, ".treadle")
	slow := u.sweeper(week, filecache.Ended)
	u.stageEnded("data")
	slow.Sweep(t.Context())
	u.expectPresent(map[string]bool{file.Path: true})
}

func TestASubmissionGivesWayToASweepUnderWay(t *testing.T) {
	inBothModes(t, func(u *user) {
		entry := filepath.Dir(u.stageEnded("data").Path)
		notice := entry + ".expiring-other"
		u.write(notice, "")
		manifest, _ := u.stageCached("data")
		check(u.T, os.RemoveAll(entry))
		stored, err := jobmanifest.Fetch(u.Context(), u.store, manifest.Folder)
		check(u.T, err)
		if u.container(stored, jobspec.Worker)["data"] != large+"data" {
			u.Error("the job lost its file")
		}
		u.age(2*time.Hour, notice) // twice the life of a notice
		if _, file := u.stageCached("data"); filepath.Dir(file.Path) != entry {
			u.Errorf("a crash keeps the entry from being used: %s", file.Path)
		}
	})
}

func TestRacingSubmissionsAndSweepsLoseNoFile(t *testing.T) {
	inBothModes(t, func(u *user) {
		const submitters, jobsEach = 4, 15
		plans := make(chan *Plan, submitters*jobsEach)
		var venvs []string
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			venvs = append(venvs, u.pack(name+".tar", name, ""))
		}
		for i := range cap(plans) {
			spec := running("true")
			spec.Venv, spec.CacheRetention = venvs[i%len(venvs)], time.Nanosecond
			plans <- u.plan(spec)
		}
		close(plans)
		var group sync.WaitGroup
		for range submitters {
			group.Go(func() {
				for plan := range plans {
					if err := plan.Stage(u.Context(), io.Discard); err != nil {
						u.Error(err)
					}
					if _, err := localize.ForYARN(u.Context(), u.store, plan.manifest.Files); err != nil {
						u.Error(err)
					}
					_ = os.RemoveAll(plan.manifest.Folder)
				}
			})
		}
		group.Wait()
	})
}
