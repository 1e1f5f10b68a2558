package delegation

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const (
	longestWarningLead = 24 * time.Hour
	longestPause       = 5 * time.Minute
)

// Callbacks are told what Keep does.
type Callbacks struct {
	// Replaced is called when the user's proof has a new token.
	Replaced func(message string)
	Warn     func(message string)
}

// Keep looks after the user's tokens in the background, until ctx ends. With a keytab, it replaces each token
// after two thirds of its life. It returns only after trying to replace those that are already due, because YARN
// gives every attempt of a master the submitter's original tokens. Without a keytab, it can only warn before the
// tokens end.
func (j Owner) Keep(ctx context.Context, events Callbacks) {
	login := j.User.Proof.Kerberos
	if login == nil {
		go j.warnOfEnd(ctx, events)
		return
	}
	events = j.withRestartWarning(events)
	var begun sync.WaitGroup
	for _, system := range j.Systems {
		if token, found := j.heldToken(system); found {
			r := &refresher{
				system: system, token: token, events: events, mustReplace: token.Renewer() == "",
				fetch: func() (credentials.Token, error) { return j.fetch(ctx, system, login.Principal.String()) },
				renew: func(token credentials.Token) (time.Time, error) { return j.renew(ctx, system, token) },
				store: j.User.Proof.Add,
			}
			begun.Go(func() { r.start(ctx) })
		}
	}
	begun.Wait()
}

// withRestartWarning adds a warning to the first replacement. A NodeManager fetches a master's files with the
// submitter's tokens, unless the ResourceManager may get it new ones.
func (j Owner) withRestartWarning(events Callbacks) Callbacks {
	const key = "yarn.resourcemanager.proxy-user-privileges.enabled"
	if strings.EqualFold(j.Hadoop.Get(key), "true") {
		return events
	}
	warnOnce := sync.OnceFunc(func() {
		events.Warn("once the submitter's tokens have ended, YARN can restart the job's master only on a node " +
			"that has run a part of the job; for any node, ask the cluster's administrator to set " + key)
	})
	return Callbacks{Warn: events.Warn, Replaced: func(message string) {
		events.Replaced(message)
		warnOnce()
	}}
}

func (j Owner) warnOfEnd(ctx context.Context, events Callbacks) {
	var issued, end time.Time
	for _, token := range j.User.Proof.Credentials().Tokens {
		from, to := token.Life()
		if lapse := from.Add(j.renewalInterval()); token.Renewer() == "" && lapse.Before(to) {
			to = lapse
		}
		if !to.IsZero() && (end.IsZero() || to.Before(end)) {
			issued, end = from, to
		}
	}
	if !end.IsZero() && sleepUntil(ctx, end.Add(-min(end.Sub(issued)/3, longestWarningLead))) {
		events.Warn(fmt.Sprintf("the job's HDFS tokens end at %s, and it cannot count on HDFS after that; "+
			"stop it before then, or submit it with --principal and --keytab", formatTime(end)))
	}
}

// renewalInterval is how long a token lasts that nobody renews.
func (j Owner) renewalInterval() time.Duration {
	if ms, err := strconv.ParseInt(j.Hadoop.Get("dfs.namenode.delegation.token.renew-interval"), 10, 64); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	return 24 * time.Hour
}

// A refresher renews and replaces the token of one file system. The ResourceManager renews the submitter's token,
// but cannot be told of later tokens, so the refresher renews those.
type refresher struct {
	system string
	token  credentials.Token
	events Callbacks
	fetch  func() (credentials.Token, error)
	renew  func(credentials.Token) (expiry time.Time, _ error)
	store  func(credentials.Credentials)

	isOwn, mustReplace bool
	pause              time.Duration
}

// start takes the first step before it returns, and the later ones in the background.
func (r *refresher) start(ctx context.Context) {
	next := r.try(ctx)
	go func() {
		for sleepUntil(ctx, next) {
			next = r.try(ctx)
		}
	}()
}

// try takes a step, and returns when the next is due. After a failure it backs off, and it warns only of the first
// failure in a row.
func (r *refresher) try(ctx context.Context) (next time.Time) {
	next, err := r.step()
	if err == nil {
		r.pause = 0
		return next
	}
	if r.pause == 0 && ctx.Err() == nil {
		r.events.Warn(err.Error() + "; trying again")
	}
	r.pause = min(max(2*r.pause, time.Second), longestPause)
	return time.Now().Add(r.pause)
}

// step replaces the token if that is due, renews it if it is not the submitter's, and returns when the next step
// is due.
func (r *refresher) step() (time.Time, error) {
	if r.mustReplace || !time.Now().Before(r.replacementTime()) {
		token, err := r.fetch()
		if err != nil {
			return time.Time{}, err
		}
		r.token, r.isOwn, r.mustReplace = token, true, false
		r.store(credentials.Credentials{Tokens: map[string]credentials.Token{token.Service: token}})
		_, end := token.Life()
		r.events.Replaced(fmt.Sprintf("the job has a new token for hdfs://%s, which lasts until %s",
			r.system, formatTime(end)))
	}
	wait := time.Until(r.replacementTime())
	if r.isOwn {
		expiry, err := r.renew(r.token)
		if err != nil {
			// Any refusal means that the token has expired, or been cancelled.
			r.mustReplace = !errors.Is(err, namenode.ErrUnreachable)
			return time.Time{}, err
		}
		wait = min(wait, time.Until(expiry)/2)
	}
	return time.Now().Add(max(wait, time.Second)), nil
}

func (r *refresher) replacementTime() time.Time {
	issued, end := r.token.Life()
	return end.Add(-end.Sub(issued) / 3)
}

func sleepUntil(ctx context.Context, due time.Time) (reached bool) {
	select {
	case <-time.After(time.Until(due)):
		return true
	case <-ctx.Done():
		return false
	}
}

func formatTime(moment time.Time) string { return moment.UTC().Format(time.DateTime) + " UTC" }
