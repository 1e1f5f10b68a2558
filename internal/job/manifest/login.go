package manifest

import (
	"errors"
	"os"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/delegation"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/backends"
)

// LogIn finds who this process is on a cluster: the job's principal if it has a keytab, and otherwise
// whoever the environment says.
func (m *Manifest) LogIn(hadoop hadoopconf.Conf) (identity.User, error) {
	if m.Spec.Keytab != "" && hadoop.UsesKerberos() {
		return identity.FromKeytab(hadoop, os.Getenv, m.Spec.Principal, m.Spec.Keytab)
	}
	return identity.Resolve(hadoop, os.Getenv)
}

// loadCredentials gives a job's process the credentials with which a secure cluster accepts it as the submitter. On
// YARN they are in the container's token file. A local job shares the submitter's machine and environment, so it logs
// in as the submitter did.
func (m *Manifest) loadCredentials() (err error) {
	switch {
	case !m.Hadoop.UsesKerberos() || m.HadoopProblem != "":
	case !m.Local:
		m.User.Proof, err = identity.ProofIn(os.Getenv(credentials.FileVariable))
	default:
		user, problem := m.LogIn(m.Hadoop)
		m.User.Proof = user.Proof
		if problem != nil {
			m.HadoopProblem = problem.Error()
		}
	}
	return err
}

// Delegation describes the job to the code that fetches and renews its tokens on a secure cluster.
func (m *Manifest) Delegation() delegation.Owner {
	return delegation.Owner{Hadoop: m.Hadoop, User: m.User, Systems: m.TokenSystems}
}

// OpenStore returns a store that acts as the submitter.
func (m *Manifest) OpenStore() *storage.Store {
	return backends.NewStore(func() (storage.Access, error) {
		if m.HadoopProblem != "" {
			return storage.Access{}, errors.New(m.HadoopProblem)
		}
		access := storage.AccessAs(m.Hadoop, m.User)
		if !m.Local {
			access.Base = m.Base
		}
		return access, nil
	})
}
