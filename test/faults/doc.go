// Package faults tries to break the guarantee: it runs workloads on real brokers under seeded faults, and checks every
// result. It needs Linux, Java and Maven. docs/guarantees.md has the commands.
package faults
