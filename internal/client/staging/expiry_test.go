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

	jobspec "github.com/treadle-ml/treadle/internal/job/spec"
)

// cached stages a job with a large file of its own, and returns the job and that file.
func (u *user) cached(name string) (*Manifest, File) {
	manifest := u.stage(shipping(u.write(name, large+name)))
	return manifest, fileNamed(manifest, name)
}

// finished is cached for a job that has ended.
func (u *user) finished(name string) File {
	manifest, file := u.cached(name)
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
		old, reused := u.finished("old"), u.finished("reused")
		draft, foreign := u.write(newDraft(".treadle/cache", keyOf("crashed"))+"/file", ""),
			u.write(".treadle/cache/notes", "")
		surveys, _ := filepath.Glob(".cache/treadle/*/*" + surveySuffix)
		u.age(week/2+time.Hour, ".treadle", ".cache")
		recent, recentDraft := u.finished("recent"), u.write(newDraft(".treadle/cache", keyOf("busy"))+"/file", "")
		u.age(week/2, ".treadle", ".cache")

		forever := running("true")
		forever.CacheRetention = 0
		u.stage(forever)
		u.expectPresent(map[string]bool{old.Path: true})

		u.cached("reused")
		u.expectPresent(map[string]bool{
			old.Path: false, old.Marker: false, draft: false, surveys[0]: false,
			reused.Path: true, recent.Path: true, recentDraft: true, foreign: true,
		})
		if notices, _ := filepath.Glob(".treadle/cache/*" + expiringSuffix + "*"); len(notices) > 0 {
			u.Error(notices)
		}
	})
}

func TestWhatOthersKeepInTheStagingFolderIsLeftAlone(t *testing.T) {
	inBothModes(t, func(u *user) {
		hash, ours := strings.Repeat("a", 32), u.finished("data")
		foreign := map[string]string{"jobs/application_1_0002/job.json": `{"id": "application_1_0002"}`}
		for _, name := range []string{
			"cache/" + hash + "/model", "cache/" + hash + usedSuffix, "cache/" + hash + surveySuffix, "cache/.x.tmp",
			"cache/swept",
			"jobs/application_1_0001/checkpoint",
		} {
			foreign[name] = "theirs"
		}
		for name, content := range foreign {
			u.write(".treadle/"+name, content)
		}
		u.age(2*week, ".treadle")
		u.expiry(week, ended).sweep(u.Context())
		u.expectPresent(map[string]bool{ours.Path: false})
		for name, want := range foreign {
			if got, err := os.ReadFile(".treadle/" + name); string(got) != want {
				u.Errorf("%s has %q, %v", name, got, err)
			}
		}
	})
}

func (u *user) expiry(retention time.Duration, state jobState) expiry {
	folder := filepath.Join(u.home, ".treadle/cache")
	cache, err := listCache(u.Context(), u.store, folder, u.write(".treadle/cache/clock", ""))
	check(u.T, err)
	return expiry{
		store: u.store, cache: cache, retention: retention, jobs: filepath.Join(u.home, ".treadle/jobs"),
		state: func(context.Context, claim) jobState { return state },
	}
}

func TestAJobKeepsItsFilesWhileItMayRun(t *testing.T) {
	for name, test := range map[string]struct {
		local bool
		state jobState
		idle  time.Duration
		kept  bool
	}{
		"queued for weeks":            {false, mayRun, 3 * week, true},
		"killed":                      {false, ended, time.Hour, false},
		"being submitted":             {false, unheardOf, time.Hour, true},
		"forgotten by its cluster":    {false, unheardOf, week, false},
		"local, between its beats":    {true, ended, 2 * heartbeatInterval, true},
		"local, and silent for weeks": {true, mayRun, week, false},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.local = test.local
			manifest, file := u.cached("data")
			foreign := u.write(".treadle/jobs/not ours/file", "")
			u.age(test.idle, ".treadle")
			u.expiry(time.Second, test.state).sweep(t.Context())
			u.expectPresent(map[string]bool{manifest.Folder: test.kept, file.Path: test.kept, foreign: true})
		})
	}
}

func TestAMasterKeepsItsJobAlive(t *testing.T) {
	u := newUser(t)
	manifest, file := u.cached("data")
	u.age(2*week, ".treadle")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), heartbeatInterval+time.Second)
		defer cancel()
		manifest.KeepAlive(ctx, u.store)
	})
	unaware := u.expiry(week, ended)
	unaware.jobs = ""
	unaware.sweep(t.Context())
	u.age(2*sweepInterval, ".treadle")
	u.expiry(week, ended).sweep(t.Context())
	u.expectPresent(map[string]bool{manifest.Folder: true, file.Path: true})
}

func TestAnExpiryGivesWayToALaterSubmission(t *testing.T) {
	u := newUser(t)
	file := u.finished("data")
	u.age(2*week, ".treadle")
	slow := u.expiry(week, ended)
	u.finished("data")
	slow.sweep(t.Context())
	u.expectPresent(map[string]bool{file.Path: true})
}

func TestASubmissionGivesWayToAnExpiryUnderWay(t *testing.T) {
	inBothModes(t, func(u *user) {
		entry := filepath.Dir(u.finished("data").Path)
		notice := entry + expiringSuffix + "rival"
		u.write(notice, "")
		manifest, _ := u.cached("data")
		check(u.T, os.RemoveAll(entry))
		stored, err := Fetch(u.Context(), u.store, manifest.Folder)
		check(u.T, err)
		if u.container(stored, jobspec.Worker)["data"] != large+"data" {
			u.Error("the job lost its file")
		}
		u.age(2*noticeLife, notice)
		if _, file := u.cached("data"); filepath.Dir(file.Path) != entry {
			u.Errorf("a crash keeps the entry from being used: %s", file.Path)
		}
	})
}

func TestRacingSubmissionsAndExpiriesLoseNoFile(t *testing.T) {
	inBothModes(t, func(u *user) {
		const submitters, rounds = 4, 15
		plans := make(chan *Plan, submitters*rounds)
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
					if _, err := LocalResources(u.Context(), u.store, plan.manifest.Files); err != nil {
						u.Error(err)
					}
					_ = os.RemoveAll(plan.manifest.Folder)
				}
			})
		}
		group.Wait()
	})
}
