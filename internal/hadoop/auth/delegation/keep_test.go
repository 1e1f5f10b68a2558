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

// A diary notes what happens to tokens that last three days, and two without renewal.
type diary struct {
	start time.Time

	mu      sync.Mutex
	entries []string
	// failure is the NameNode's answer to a call, if it is set.
	failure map[string]error
}

func newDiary() *diary { return &diary{start: time.Now(), failure: map[string]error{}} }

func (d *diary) note(what string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure[what] == nil {
		d.entries = append(d.entries, fmt.Sprintf("%.0fh %s", time.Since(d.start).Hours(), what))
	}
	return d.failure[what]
}

func (d *diary) fail(what string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure[what] = err
}

func (d *diary) news() News {
	return News{Replaced: func(string) {}, Warn: func(message string) { _ = d.note(message) }}
}

func (d *diary) keeper(token credentials.Token) *keeper {
	return &keeper{
		token: token, news: d.news(),
		fetch: func() (credentials.Token, error) { return issue("a", 3*day), d.note("fetch") },
		renew: func(credentials.Token) (time.Time, error) { return time.Now().Add(2 * day), d.note("renew") },
		store: func(credentials.Credentials) { _ = d.note("store") },
	}
}

// expect lets time pass, and compares what is new.
func (d *diary) expect(t *testing.T, after time.Duration, want ...string) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	if diff := cmp.Diff(want, d.entries); diff != "" {
		t.Error(diff)
	}
	d.entries = nil
}

func TestTokensAreReplacedEarlyAndOnlyOurOwnAreRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.keeper(issue("yarn", 3*day)).start(t.Context())
		d.expect(t, 4*day, "48h fetch", "48h store", "48h renew", "72h renew", "96h fetch", "96h store", "96h renew")
	})
}

func TestALaterAttemptHasALiveTokenBeforeItGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := issue("yarn", 3*day)
		time.Sleep(30 * day)
		k := newDiary().keeper(ended)
		fetch := k.fetch
		k.fetch = func() (credentials.Token, error) {
			time.Sleep(time.Second)
			return fetch()
		}
		k.start(t.Context())
		if _, end := k.token.Life(); end.Before(time.Now()) {
			t.Errorf("its token ended at %v", end)
		}
	})
}

func TestFailuresAreToldOnceAndOutlasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.fail("fetch", errors.New("no KDC"))
		d.keeper(issue("yarn", 3*day)).start(t.Context())
		d.expect(t, 50*time.Hour, "48h no KDC; trying again")
		d.fail("fetch", nil)
		d.expect(t, longestPause, "50h fetch", "50h store", "50h renew")

		d.fail("renew", namenode.ErrUnreachable)
		d.expect(t, 25*time.Hour, "74h no answer; trying again")
		d.fail("renew", nil)
		d.expect(t, longestPause, "75h renew")
	})
}

func TestATokenThatCannotBeRenewedIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.keeper(issue("yarn", 3*day)).start(t.Context())
		d.expect(t, 2*day, "48h fetch", "48h store", "48h renew")
		d.fail("renew", errors.New("cancelled"))
		d.expect(t, day, "72h cancelled; trying again")
		d.fail("renew", nil)
		d.expect(t, time.Second, "72h fetch", "72h store", "72h renew")
	})
}

func TestWithoutAKeytabTheEndIsForetold(t *testing.T) {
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
			d, proof := newDiary(), &identity.Proof{}
			proof.Add(credentials.Credentials{Tokens: map[string]credentials.Token{
				"first": issue(c.renewer, c.life), "later": issue("yarn", 9*day), "other": {Kind: credentials.KindAMRM},
			}})
			Job{User: identity.User{Proof: proof}}.Keep(t.Context(), d.news())
			time.Sleep(10 * day)
			synctest.Wait()
			if len(d.entries) != 1 || !strings.HasPrefix(d.entries[0], c.when+" the job's HDFS tokens end at "+c.end) {
				t.Errorf("%+v: got %q", c, d.entries)
			}
		})
	}
}

func TestTheFirstReplacementCautionsUnlessYARNGetsTokensToo(t *testing.T) {
	for privileges, want := range map[string]int{"": 1, "false": 1, "true": 0} {
		var replaced, warned int
		job := Job{Hadoop: hadoopconf.Conf{"yarn.resourcemanager.proxy-user-privileges.enabled": privileges}}
		news := job.withCaution(News{Replaced: func(string) { replaced++ }, Warn: func(string) { warned++ }})
		news.Replaced("first")
		news.Replaced("second")
		if replaced != 2 || warned != want {
			t.Errorf("with %q: %d replacements and %d warnings", privileges, replaced, warned)
		}
	}
}
