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
	longestNotice = 24 * time.Hour
	longestPause  = 5 * time.Minute
)

// News is told what Keep does.
type News struct {
	// Replaced is called when the user's proof has a new token.
	Replaced func(message string)
	Warn     func(message string)
}

// Keep looks after the user's tokens in the background, until ctx ends. With a keytab it replaces each
// after two thirds of its life, and has tried that for those that are due by the time it returns: YARN
// gives every attempt of a master the submitter's tokens. Without one, it can only warn of their end.
func (j Job) Keep(ctx context.Context, news News) {
	login := j.User.Proof.Kerberos
	if login == nil {
		go j.warnOfEnd(ctx, news)
		return
	}
	news = j.withCaution(news)
	var begun sync.WaitGroup
	for _, system := range j.Systems {
		if token, found := j.held(system); found {
			k := &keeper{
				system: system, token: token, news: news, mustReplace: token.Renewer() == "",
				fetch: func() (credentials.Token, error) { return j.fetch(ctx, system, login.Principal.String()) },
				renew: func(token credentials.Token) (time.Time, error) { return j.renew(ctx, system, token) },
				store: j.User.Proof.Add,
			}
			begun.Go(func() { k.start(ctx) })
		}
	}
	begun.Wait()
}

// withCaution adds a warning to the first replacement. A NodeManager fetches a master's files with the
// submitter's tokens, unless the ResourceManager may get it new ones.
func (j Job) withCaution(news News) News {
	const key = "yarn.resourcemanager.proxy-user-privileges.enabled"
	if strings.EqualFold(j.Hadoop.Get(key), "true") {
		return news
	}
	caution := sync.OnceFunc(func() {
		news.Warn("once the submitter's tokens have ended, YARN can restart the job's master only on a node " +
			"that has run a part of the job; for any node, ask the cluster's administrator to set " + key)
	})
	return News{Warn: news.Warn, Replaced: func(message string) {
		news.Replaced(message)
		caution()
	}}
}

func (j Job) warnOfEnd(ctx context.Context, news News) {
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
	if !end.IsZero() && sleepUntil(ctx, end.Add(-min(end.Sub(issued)/3, longestNotice))) {
		news.Warn(fmt.Sprintf("the job's HDFS tokens end at %s, and it cannot count on HDFS after that; "+
			"stop it before then, or submit it with --principal and --keytab", stamp(end)))
	}
}

// renewalInterval is how long a token lasts that nobody renews.
func (j Job) renewalInterval() time.Duration {
	if ms, err := strconv.ParseInt(j.Hadoop.Get("dfs.namenode.delegation.token.renew-interval"), 10, 64); err == nil {
		return time.Duration(ms) * time.Millisecond
	}
	return 24 * time.Hour
}

// A keeper looks after the token of one file system. The ResourceManager renews the submitter's, but
// cannot be told of later ones, so the keeper renews those.
type keeper struct {
	system string
	token  credentials.Token
	news   News
	fetch  func() (credentials.Token, error)
	renew  func(credentials.Token) (expiry time.Time, _ error)
	store  func(credentials.Credentials)

	isOwn, mustReplace bool
	pause              time.Duration
}

// start returns after the first step.
func (k *keeper) start(ctx context.Context) {
	next := k.try(ctx)
	go func() {
		for sleepUntil(ctx, next) {
			next = k.try(ctx)
		}
	}()
}

// try takes a step, and warns of the first of a run of failures.
func (k *keeper) try(ctx context.Context) (next time.Time) {
	next, err := k.step()
	if err == nil {
		k.pause = 0
		return next
	}
	if k.pause == 0 && ctx.Err() == nil {
		k.news.Warn(err.Error() + "; trying again")
	}
	k.pause = min(max(2*k.pause, time.Second), longestPause)
	return time.Now().Add(k.pause)
}

// step returns when the next is due.
func (k *keeper) step() (time.Time, error) {
	if k.mustReplace || !time.Now().Before(k.replacementTime()) {
		token, err := k.fetch()
		if err != nil {
			return time.Time{}, err
		}
		k.token, k.isOwn, k.mustReplace = token, true, false
		k.store(credentials.Credentials{Tokens: map[string]credentials.Token{token.Service: token}})
		_, end := token.Life()
		k.news.Replaced(fmt.Sprintf("the job has a new token for hdfs://%s, which lasts until %s",
			k.system, stamp(end)))
	}
	wait := time.Until(k.replacementTime())
	if k.isOwn {
		expiry, err := k.renew(k.token)
		if err != nil {
			// Any answer but silence means that it has lapsed, or been cancelled.
			k.mustReplace = !errors.Is(err, namenode.ErrUnreachable)
			return time.Time{}, err
		}
		wait = min(wait, time.Until(expiry)/2)
	}
	return time.Now().Add(max(wait, time.Second)), nil
}

func (k *keeper) replacementTime() time.Time {
	issued, end := k.token.Life()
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

func stamp(moment time.Time) string { return moment.UTC().Format(time.DateTime) + " UTC" }
