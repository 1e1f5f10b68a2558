package manifest

import (
	"os"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/delegation"
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// LogIn finds who this process is on a cluster: the job's principal if it has a keytab, and otherwise
// whoever the environment says.
func (m *Manifest) LogIn(hadoop hadoopconf.Conf) (identity.User, error) {
	if m.Spec.Keytab != "" && hadoop.UsesKerberos() {
		return identity.FromKeytab(hadoop, os.Getenv, m.Spec.Principal, m.Spec.Keytab)
	}
	return identity.Resolve(hadoop, os.Getenv)
}

// restoreProof gives a job's process what a secure cluster takes for the submitter. On YARN that is in
// the token file. A local job shares the submitter's machine and environment.
func (m *Manifest) restoreProof() (err error) {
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

// Delegation is for a job on a secure cluster.
func (m *Manifest) Delegation() delegation.Job {
	return delegation.Job{Hadoop: m.Hadoop, User: m.User, Systems: m.TokenSystems}
}
