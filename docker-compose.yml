# Kafka, and runners that share the ledger example:
#
#   docker compose up --scale runner=3
#
# Programs on this machine reach Kafka at 127.0.0.1:9092, or at KAFKA_PORT.
services:
  kafka:
    image: ${KAFKA_IMAGE:-apache/kafka:4.4.0}
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: OUTSIDE://:9092,INSIDE://:9093,CONTROLLER://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: OUTSIDE://127.0.0.1:${KAFKA_PORT:-9092},INSIDE://kafka:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: OUTSIDE:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9094
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # The defaults are 50 each, which only slow the first start of one broker.
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9093"]
      interval: 2s
      retries: 60

  runner:
    build:
      context: .
      args:
        GO_IMAGE: ${GO_IMAGE:-golang:1.26}
        BASE_IMAGE: ${BASE_IMAGE:-scratch}
    command: [run, ledger]
    environment:
      FRESHET_BROKERS: kafka:9093
    depends_on:
      kafka:
        condition: service_healthy
    restart: on-failure
    stop_grace_period: 20s
