package hdfs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
	"github.com/treadle-ml/treadle/internal/storage"
)

// makeFirstCall checks that a NameNode answers. It does not wait long, unless the store is told to: until a first
// answer, a wrong address is likelier than an outage.
func makeFirstCall(
	ctx context.Context, client *namenode.Client, conf hadoopconf.Conf, authority string, network storage.Network,
) (err error) {
	addresses := conf.NameNodes(authority)
	if !network.AwaitsNameNodes || !isConfigured(conf, authority) {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, network.IdleTimeout)
		defer cancel()
		if err := dialAny(ctx, addresses, network); err != nil {
			return fmt.Errorf("%w at %s: %w", storage.ErrNoNameNode, strings.Join(addresses, " or "), err)
		}
	}
	_, err = client.Defaults(ctx)
	if errors.Is(err, namenode.ErrUnreachable) {
		return fmt.Errorf("%w: %v", storage.ErrNoNameNode, err) //nolint:errorlint // the deadline is not the caller's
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
func dialAny(ctx context.Context, addresses []string, network storage.Network) (err error) {
	outcomes := make(chan error, len(addresses))
	for _, address := range addresses {
		go func() {
			conn, err := network.Dial(ctx, "tcp", address)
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
