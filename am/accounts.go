package am

import (
	"context"

	"github.com/treadle-ml/treadle/internal/job/control"
	"github.com/treadle-ml/treadle/internal/shard/account"
)

// publishAccounts lets clients ask for the feeds' accounts, and has the archiver store them in case this master dies.
func (m *master) publishAccounts() {
	m.archiver.Accounts = m.latestAccounts
	control.Handle(m.server, control.Accounts, func(context.Context, control.Nothing) ([]account.Feed, error) {
		return m.latestAccounts(), nil
	})
}

// latestAccounts falls back on what an earlier attempt has stored, since a new master has no feeds at first.
func (m *master) latestAccounts() []account.Feed {
	if current := m.accounts(false); len(current) > 0 {
		return current
	}
	return m.series.Feeds()
}
