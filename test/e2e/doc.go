// Package e2e tests real runner processes on Apache Kafka, which it starts in Docker.
//
// KAFKA_IMAGE replaces the image, and FRESHET_TEST_BROKERS names running brokers to use instead of a container.
// With neither Docker nor brokers the tests skip, except under CI=true, where they fail.
package e2e
