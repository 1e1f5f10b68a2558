package hdfs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

var errNoNameNode = errors.New("cannot reach the NameNode")

// AwaitNameNodes is for a job on a cluster, which may first need HDFS in the middle of an outage. The
// store then waits for a NameNode that is configured as it does for one that has answered before.
// It must come before any other call.
func (s *Store) AwaitNameNodes() { s.network.awaitsNameNodes = true }

// reachNameNode makes the first call. Until one has been answered, a wrong address is likelier than an outage.
func reachNameNode(
	ctx context.Context, client *namenode.Client, conf hadoopconf.Conf, authority string, link network,
) (err error) {
	addresses := conf.NameNodes(authority)
	if !link.awaitsNameNodes || !isConfigured(conf, authority) {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, link.silence)
		defer cancel()
		if err := dialAny(ctx, addresses, link); err != nil {
			return fmt.Errorf("%w at %s: %w", errNoNameNode, strings.Join(addresses, " or "), err)
		}
	}
	_, err = client.Defaults(ctx)
	if errors.Is(err, namenode.ErrUnreachable) {
		return fmt.Errorf("%w: %v", errNoNameNode, err) //nolint:errorlint // the deadline is not the caller's
	}
	return err
}

func isConfigured(conf hadoopconf.Conf, authority string) bool {
	addresses := conf.NameNodes(authority)
	return slices.ContainsFunc(append(conf.HDFSBehind(conf.DefaultFS()), conf.List("dfs.nameservices")...),
		func(known string) bool {
			return slices.Equal(conf.NameNodes(known), addresses)
		})
}

// dialAny succeeds as soon as something listens at one of the addresses.
func dialAny(ctx context.Context, addresses []string, link network) (err error) {
	outcomes := make(chan error, len(addresses))
	for _, address := range addresses {
		go func() {
			conn, err := link.dial(ctx, "tcp", address)
			if err == nil {
				_ = conn.Close() // nothing was sent
			}
			outcomes <- err
		}()
	}
	for range addresses {
		err = <-outcomes
		if err == nil {
			break
		}
	}
	return err
}
