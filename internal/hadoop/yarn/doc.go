// Package yarn speaks YARN's three protocols: a [Client] submits and watches applications and
// describes the cluster, and a [Master] gets containers from the ResourceManager and starts them on
// NodeManagers.
//
// Every call redials after a broken connection and moves on to the next ResourceManager of a
// highly available cluster. It gives up with [ErrUnreachable] when its context ends or its own
// deadline passes, which for a ResourceManager is yarn.resourcemanager.connect.max-wait.ms.
package yarn
