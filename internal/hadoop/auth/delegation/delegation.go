// Package delegation gets the HDFS tokens with which a job's containers act as its submitter, and replaces them before
// they end. The client calls [Owner.Gather], and the master calls [Owner.Keep]. With a keytab, a token's life is:
//
//	fetched by the client ─► renewed by YARN ─► two thirds of its life pass ─► the master fetches another
//	                                                       ▲                              │
//	                                                       └──── renewed by the master ◄──┘
package delegation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

const timeout = 20 * time.Second

// An Owner is a user of a secure cluster, with the file systems for which the user's job needs tokens.
type Owner struct {
	Hadoop hadoopconf.Conf
	User   identity.User
	// Systems are authorities of hdfs:// URLs.
	Systems []string
}

// Gather returns the credentials of the job's application master: a new token for each file system,
// which renewer will keep alive, and the keytab if there is one. Tokens from the user's token file
// are passed on too. Those are borrowed, and must not be cancelled when the job ends.
func (j Owner) Gather(ctx context.Context, renewer string) (_ *credentials.Credentials, borrowed bool, _ error) {
	gathered := credentials.Credentials{Tokens: j.User.Proof.Credentials().Tokens}.ForWorkers()
	borrowed = len(gathered.Tokens) > 0
	login := j.User.Proof.Kerberos
	if login == nil {
		return gathered, borrowed, nil
	}
	if secret := login.Export(); secret != nil {
		gathered.Secrets[credentials.KeytabSecret] = secret
	}
	tokens := make([]credentials.Token, len(j.Systems))
	group, ctx := errgroup.WithContext(ctx)
	for i, system := range j.Systems {
		group.Go(func() (err error) {
			if j.isExemptFromRenewal(system) {
				tokens[i], err = j.fetch(ctx, system, "")
			} else {
				tokens[i], err = j.fetch(ctx, system, renewer)
			}
			if errors.Is(err, namenode.ErrNoTokens) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, false, err
	}
	for _, token := range tokens {
		if token.Service != "" {
			gathered.Tokens[token.Service] = token
		}
	}
	return gathered, borrowed, nil
}

// MissingTokens lists the file systems for which the user has no token.
func (j Owner) MissingTokens() []string {
	return slices.DeleteFunc(slices.Clone(j.Systems), func(system string) bool {
		_, found := j.heldToken(system)
		return found
	})
}

func (j Owner) heldToken(system string) (credentials.Token, bool) {
	return j.User.Proof.Credentials().Find(credentials.KindHDFS, namenode.TokenServices(j.Hadoop, system))
}

// isExemptFromRenewal reads the key by which MapReduce names the clusters that the ResourceManager cannot reach.
// The ResourceManager would fail a job that had a renewable token for such a cluster.
func (j Owner) isExemptFromRenewal(system string) bool {
	host, _, err := net.SplitHostPort(system)
	if err != nil {
		host = system
	}
	return slices.ContainsFunc(j.Hadoop.List("mapreduce.job.hdfs-servers.token-renewal.exclude"),
		func(exempt string) bool { return strings.EqualFold(exempt, host) })
}

// connect logs in with Kerberos alone, since a NameNode neither issues nor renews a token for a client that has
// logged in with a token.
func (j Owner) connect(system string) *namenode.Client {
	user := j.User
	user.Proof = &identity.Proof{Kerberos: j.User.Proof.Kerberos}
	return namenode.NewClient(namenode.ServiceOf(j.Hadoop, system, user), timeout)
}

func (j Owner) fetch(ctx context.Context, system, renewer string) (credentials.Token, error) {
	client := j.connect(system)
	defer client.Close()
	token, err := client.Delegate(ctx, renewer, namenode.TokenServices(j.Hadoop, system)[0])
	if err != nil {
		return token, fmt.Errorf("cannot get a delegation token for hdfs://%s: %w", system, err)
	}
	return token, nil
}

func (j Owner) renew(ctx context.Context, system string, token credentials.Token) (time.Time, error) {
	client := j.connect(system)
	defer client.Close()
	expiry, err := client.Renew(ctx, token)
	if err != nil {
		return expiry, fmt.Errorf("cannot renew the delegation token for hdfs://%s: %w", system, err)
	}
	return expiry, nil
}
