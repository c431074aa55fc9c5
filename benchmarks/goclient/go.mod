module waybill/benchmarks/goclient

go 1.21

require github.com/rabbitmq/amqp091-go v1.14.0
