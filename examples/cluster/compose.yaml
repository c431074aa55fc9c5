# Untried: see README.md.
x-settings: &settings
  WAYBILL_PEERS: mq1:25672,mq2:25672,mq3:25672
  WAYBILL_CLUSTER_SECRET: ${WAYBILL_CLUSTER_SECRET:?the same long, random text at every start}
  WAYBILL_USER: admin
  WAYBILL_PASSWORD: ${WAYBILL_PASSWORD:?the password of the user admin}

x-node: &node
  build: ../..
  restart: unless-stopped
  # A node hands over what it leads, and lets its clients say goodbye.
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, curl, --silent, --fail, "http://127.0.0.1:15672/health/ready"]
    interval: 5s

services:
  mq1:
    <<: *node
    environment:
      <<: *settings
      WAYBILL_NODE: mq1:25672
    volumes: ["mq1:/data"]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:1883:1883", "127.0.0.1:15672:15672"]
  mq2:
    <<: *node
    environment:
      <<: *settings
      WAYBILL_NODE: mq2:25672
    volumes: ["mq2:/data"]
    ports: ["127.0.0.1:5772:5672", "127.0.0.1:1983:1883", "127.0.0.1:15772:15672"]
  mq3:
    <<: *node
    environment:
      <<: *settings
      WAYBILL_NODE: mq3:25672
    volumes: ["mq3:/data"]
    ports: ["127.0.0.1:5872:5672", "127.0.0.1:2083:1883", "127.0.0.1:15872:15672"]

volumes:
  mq1:
  mq2:
  mq3:
