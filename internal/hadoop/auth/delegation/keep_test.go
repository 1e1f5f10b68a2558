package delegation

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const day = 24 * time.Hour

func issue(renewer string, life time.Duration) credentials.Token {
	const eightBytes = 0x88
	identifier := append(append([]byte{0, 1, 'a', byte(len(renewer))}, renewer...), 0)
	for _, moment := range []time.Time{time.Now(), time.Now().Add(life)} {
		identifier = binary.BigEndian.AppendUint64(append(identifier, eightBytes), uint64(moment.UnixMilli()))
	}
	return credentials.Token{Identifier: identifier, Kind: credentials.KindHDFS, Service: "ha-hdfs:one"}
}

// A recorder notes what happens to tokens that last three days, and two without renewal.
type recorder struct {
	start time.Time

	mu      sync.Mutex
	entries []string
	// failure is the NameNode's answer to a call, if it is set.
	failure map[string]error
}

func newRecorder() *recorder { return &recorder{start: time.Now(), failure: map[string]error{}} }

func (log *recorder) record(what string) error {
	log.mu.Lock()
	defer log.mu.Unlock()
	if log.failure[what] == nil {
		log.entries = append(log.entries, fmt.Sprintf("%.0fh %s", time.Since(log.start).Hours(), what))
	}
	return log.failure[what]
}

func (log *recorder) fail(what string, err error) {
	log.mu.Lock()
	defer log.mu.Unlock()
	log.failure[what] = err
}

func (log *recorder) events() Callbacks {
	return Callbacks{Replaced: func(string) {}, Warn: func(message string) { _ = log.record(message) }}
}

func (log *recorder) refresher(token credentials.Token) *refresher {
	return &refresher{
		token: token, events: log.events(),
		fetch: func() (credentials.Token, error) { return issue("a", 3*day), log.record("fetch") },
		renew: func(credentials.Token) (time.Time, error) { return time.Now().Add(2 * day), log.record("renew") },
		store: func(credentials.Credentials) { _ = log.record("store") },
	}
}

// expect lets time pass, and compares what is new.
func (log *recorder) expect(t *testing.T, after time.Duration, want ...string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	log.mu.Lock()
	defer log.mu.Unlock()
	if diff := cmp.Diff(want, log.entries); diff != "" {
		t.Error(diff)
	}
	log.entries = nil
}

func TestTokensAreReplacedEarlyAndOnlyOurOwnAreRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newRecorder()
		log.refresher(issue("yarn", 3*day)).start(t.Context())
		log.expect(t, 4*day, "48h fetch", "48h store", "48h renew", "72h renew", "96h fetch", "96h store", "96h renew")
	})
}

func TestALaterAttemptHasALiveTokenBeforeItGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := issue("yarn", 3*day)
		time.Sleep(30 * day)
		r := newRecorder().refresher(ended)
		fetch := r.fetch
		r.fetch = func() (credentials.Token, error) {
			time.Sleep(time.Second)
			return fetch()
		}
		r.start(t.Context())
		if _, end := r.token.Life(); end.Before(time.Now()) {
			t.Errorf("its token ended at %v", end)
		}
	})
}

func TestFailuresAreReportedOnceAndRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newRecorder()
		log.fail("fetch", errors.New("no KDC"))
		log.refresher(issue("yarn", 3*day)).start(t.Context())
		log.expect(t, 50*time.Hour, "48h no KDC; trying again")
		log.fail("fetch", nil)
		log.expect(t, longestPause, "50h fetch", "50h store", "50h renew")

		log.fail("renew", namenode.ErrUnreachable)
		log.expect(t, 25*time.Hour, "74h no answer; trying again")
		log.fail("renew", nil)
		log.expect(t, longestPause, "75h renew")
	})
}

func TestATokenThatCannotBeRenewedIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newRecorder()
		log.refresher(issue("yarn", 3*day)).start(t.Context())
		log.expect(t, 2*day, "48h fetch", "48h store", "48h renew")
		log.fail("renew", errors.New("cancelled"))
		log.expect(t, day, "72h cancelled; trying again")
		log.fail("renew", nil)
		log.expect(t, time.Second, "72h fetch", "72h store", "72h renew")
	})
}

func TestWithoutAKeytabTheEndIsAnnounced(t *testing.T) {
	for _, c := range []struct {
		renewer   string
		life      time.Duration
		when, end string
	}{
		{"yarn", 7 * day, "144h", "2000-01-08 00:00:00"},
		{"yarn", 6 * time.Hour, "4h", "2000-01-01 06:00:00"},
		{"", 7 * day, "16h", "2000-01-02 00:00:00"},
	} {
		synctest.Test(t, func(t *testing.T) {
			log, proof := newRecorder(), &identity.Proof{}
			proof.Add(credentials.Credentials{Tokens: map[string]credentials.Token{
				"first": issue(c.renewer, c.life), "later": issue("yarn", 9*day), "other": {Kind: credentials.KindAMRM},
			}})
			Owner{User: identity.User{Proof: proof}}.Keep(t.Context(), log.events())
			time.Sleep(10 * day)
			synctest.Wait()
			if len(log.entries) != 1 ||
				!strings.HasPrefix(log.entries[0], c.when+" the job's HDFS tokens end at "+c.end) {
				t.Errorf("%+v: got %q", c, log.entries)
			}
		})
	}
}

func TestTheFirstReplacementWarnsUnlessYARNGetsTokensToo(t *testing.T) {
	for privileges, want := range map[string]int{"": 1, "false": 1, "true": 0} {
		var replaced, warned int
		job := Owner{Hadoop: hadoopconf.Conf{"yarn.resourcemanager.proxy-user-privileges.enabled": privileges}}
		events := job.withRestartWarning(Callbacks{Replaced: func(string) {
			replaced++
		}, Warn: func(string) { warned++ }})
		events.Replaced("first")
		events.Replaced("second")
		if replaced != 2 || warned != want {
			t.Errorf("with %q: %d replacements and %d warnings", privileges, replaced, warned)
		}
	}
}
