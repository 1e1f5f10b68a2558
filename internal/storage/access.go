package storage

import (
	"github.com/treadle-ml/treadle/internal/hadoop/auth/identity"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
)

// Access is how to find HDFS, and who to be there.
type Access struct {
	Hadoop hadoopconf.Conf
	User   string
	// Proof is nil unless the cluster is secure, and RealUser is empty unless User is a proxy user there.
	Proof    *identity.Proof
	RealUser string
	// Base is the folder on the default file system from which a job on YARN takes relative paths. Outside such a
	// job it is empty.
	Base string
}

// AccessAs returns a user's access. A cluster without Kerberos is not told who acts for a proxy user.
func AccessAs(hadoop hadoopconf.Conf, user identity.User) Access {
	access := Access{Hadoop: hadoop, User: user.Name, Proof: user.Proof}
	if user.Proof != nil {
		access.RealUser = user.RealName
	}
	return access
}
