package yarn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
)

const (
	keyPrefix    = "yarn.resourcemanager."
	pollInterval = 25 * time.Millisecond
)

// ErrUnreachable means that a daemon did not answer in time. The call may have been carried out.
var ErrUnreachable = rpc.ErrUnreachable

// endpoint is one of the ResourceManager's RPC services.
type endpoint struct {
	protocol       string
	addressKey     string
	defaultPort    string
	defaultTimeout time.Duration
}

var (
	clientEndpoint = endpoint{"org.apache.hadoop.yarn.api.ApplicationClientProtocolPB", "address", "8032", time.Minute}
	// A job should outlast a restart of the ResourceManager, whereas a person wants an answer.
	masterEndpoint = endpoint{
		"org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB", "scheduler.address", "8030", 15 * time.Minute,
	}
)

func (e endpoint) service(conf hadoopconf.Conf, login func() rpc.Login) (rpc.Service, error) {
	service := rpc.Service{
		Protocol: e.protocol, Login: login, Policy: rpc.PolicyOf(conf, principalKey), Timeout: e.defaultTimeout,
	}
	if ms, err := strconv.ParseInt(conf.Get(keyPrefix+"connect.max-wait.ms"), 10, 32); err == nil && ms > 0 {
		service.Timeout = time.Duration(ms) * time.Millisecond
	}
	if !strings.EqualFold(conf.Get(keyPrefix+"ha.enabled"), "true") {
		address, err := e.address(conf, "")
		service.Addresses = []string{address}
		return service, err
	}
	for _, id := range conf.List(keyPrefix + "ha.rm-ids") {
		address, err := e.address(conf, "."+id)
		if err != nil {
			return service, err
		}
		service.Addresses = append(service.Addresses, address)
	}
	if len(service.Addresses) == 0 {
		return service,
			errors.New(keyPrefix + "ha.enabled is true, but " + keyPrefix + "ha.rm-ids is not set in yarn-site.xml")
	}
	return service, nil
}

func (e endpoint) address(conf hadoopconf.Conf, idSuffix string) (string, error) {
	addressKey, hostKey := keyPrefix+e.addressKey+idSuffix, keyPrefix+"hostname"+idSuffix
	address := conf.Get(addressKey)
	if address == "" {
		address = conf.Get(hostKey)
	}
	if address == "" {
		return "", fmt.Errorf(
			"no ResourceManager is configured: set HADOOP_CONF_DIR to a folder whose yarn-site.xml has %s or %s",
			hostKey, addressKey)
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), e.defaultPort)
	}
	return address, nil
}

// poll repeats a step until it is done or fails, or the timeout passes.
func poll(ctx context.Context, timeout time.Duration, step func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for pause := pollInterval; ; pause = min(pause*3/2, time.Second) {
		if done, err := step(); done || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("the ResourceManager has not confirmed it: %w", ctx.Err())
		}
	}
}
