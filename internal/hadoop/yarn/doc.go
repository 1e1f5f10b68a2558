// Package yarn speaks YARN's three protocols. A [Client] submits and watches applications and describes the cluster. A
// [Master] gets containers from the ResourceManager and starts them on NodeManagers. Start reading at those two types.
//
//	Client                    ResourceManager                      Master                  NodeManager
//	  │── NewApplication, Submit ──►│── starts it in a container ───►│                         │
//	  │                             │◄── Register ───────────────────│                         │
//	  │── Report, repeatedly ──────►│◄── Allocate: asks, releases ───│                         │
//	  │                             │─── grants, completions ───────►│── StartContainer ──────►│
//	  │── Kill, if need be ────────►│◄── Finish ─────────────────────│                         │
//
// Allocate is also the master's heartbeat. If the ResourceManager restarts, the Master registers again by itself and
// repeats its open asks; see heartbeat.go.
//
// Every call redials after a broken connection and moves on to the next ResourceManager of a highly available cluster.
// It gives up with [ErrUnreachable] when its context ends or its own deadline passes, which for a ResourceManager is
// yarn.resourcemanager.connect.max-wait.ms.
package yarn
