package main

import (
	"fmt"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	autoAck   = true
	manualAck = false
)

func hello(connection *amqp.Connection) {
	channel := must(connection.Channel())
	queue := durableQueue(channel, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum})
	send(channel, queue, amqp.Publishing{ContentType: "text/plain", Body: []byte("Hello World!")})

	message := next(consume(channel, queue, autoAck))
	expect(string(message.Body), "Hello World!")
	expect(message.ContentType, "text/plain")
}

func workQueues(connection *amqp.Connection) {
	producer := must(connection.Channel())
	queue := durableQueue(producer, nil)
	startWorker := func() (*amqp.Channel, <-chan amqp.Delivery) {
		channel := must(connection.Channel())
		check(channel.Qos(1, 0, false))
		return channel, consume(channel, queue, manualAck)
	}
	stuckChannel, stuck := startWorker()
	send(producer, queue, persistent("slow"))
	expectBodies(stuck, "slow")

	_, free := startWorker()
	quickTasks := []string{"quick 1", "quick 2", "quick 3"}
	for _, task := range quickTasks {
		send(producer, queue, persistent(task))
	}
	for _, task := range quickTasks {
		message := next(free)
		expect(string(message.Body), task)
		check(message.Ack(false))
	}

	check(stuckChannel.Close())
	abandoned := next(free)
	expect(string(abandoned.Body), "slow")
	expect(abandoned.Redelivered, true)
}

func publishSubscribe(connection *amqp.Connection) {
	channel := must(connection.Channel())
	exchange := declareExchange(channel, amqp.ExchangeFanout)
	early := subscribe(channel, exchange, "")
	publishKeys(channel, exchange, "first")
	late := subscribe(channel, exchange, "")
	publishKeys(channel, exchange, "second")

	expectBodies(early, "first", "second")
	expectBodies(late, "second")
}

func routing(connection *amqp.Connection) {
	channel := must(connection.Channel())
	exchange := declareExchange(channel, amqp.ExchangeDirect)
	pager := subscribe(channel, exchange, "error")
	screen := subscribe(channel, exchange, "info", "error")
	publishKeys(channel, exchange, "debug", "info", "error")

	expectBodies(pager, "error")
	expectBodies(screen, "info", "error")
}

func topics(connection *amqp.Connection) {
	channel := must(connection.Channel())
	exchange := declareExchange(channel, amqp.ExchangeTopic)
	kernel := subscribe(channel, exchange, "kern.#")
	critical := subscribe(channel, exchange, "*.critical")
	publishKeys(channel, exchange, "kern.disk.critical", "cron.critical", "kern.critical")

	expectBodies(kernel, "kern.disk.critical", "kern.critical")
	expectBodies(critical, "cron.critical", "kern.critical")
}

func rpc(connection *amqp.Connection) {
	server := must(connection.Channel())
	requests := durableQueue(server, nil)
	check(server.Qos(1, 0, false))
	incoming := consume(server, requests, manualAck)

	client := must(connection.Channel())
	replyTo := privateQueue(client)
	replies := consume(client, replyTo, autoAck)
	for _, number := range []int{3, 12} {
		id := unique("call")
		send(client, requests, amqp.Publishing{
			ReplyTo: replyTo, CorrelationId: id, Body: []byte(strconv.Itoa(number)),
		})
		answerWithSquare(server, next(incoming))

		reply := next(replies)
		expect(string(reply.Body), strconv.Itoa(number*number))
		expect(reply.CorrelationId, id)
	}
}

func answerWithSquare(server *amqp.Channel, request amqp.Delivery) {
	number := must(strconv.Atoi(string(request.Body)))
	send(server, request.ReplyTo, amqp.Publishing{
		CorrelationId: request.CorrelationId, Body: []byte(strconv.Itoa(number * number)),
	})
	check(request.Ack(false))
}

func publisherConfirms(connection *amqp.Connection) {
	channel := must(connection.Channel())
	queue := durableQueue(channel, nil)
	check(channel.Confirm(false))
	var bodies []string
	var confirms []*amqp.DeferredConfirmation
	for number := 0; number < 1000; number++ {
		body := strconv.Itoa(number)
		bodies = append(bodies, body)
		confirms = append(confirms,
			must(channel.PublishWithDeferredConfirm("", queue, false, false, persistent(body))))
	}
	for _, confirm := range confirms {
		expect(confirm.Wait(), true)
	}

	state := must(channel.QueueDeclarePassive(queue, true, false, false, false, nil))
	expect(state.Messages, len(bodies))
	expectBodies(consume(channel, queue, autoAck), bodies...)
}

func unique(prefix string) string {
	return fmt.Sprintf("%s-%d", prefix, time.Now().UnixNano())
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func durableQueue(channel *amqp.Channel, arguments amqp.Table) string {
	return must(channel.QueueDeclare(unique("queue"), true, false, false, false, arguments)).Name
}

func privateQueue(channel *amqp.Channel) string {
	return must(channel.QueueDeclare("", false, false, true, false, nil)).Name
}

func declareExchange(channel *amqp.Channel, kind string) string {
	name := unique("logs")
	check(channel.ExchangeDeclare(name, kind, true, false, false, false, nil))
	return name
}

func consume(channel *amqp.Channel, queue string, autoAck bool) <-chan amqp.Delivery {
	return must(channel.Consume(queue, "", autoAck, false, false, false, nil))
}

func subscribe(channel *amqp.Channel, exchange string, keys ...string) <-chan amqp.Delivery {
	queue := privateQueue(channel)
	for _, key := range keys {
		check(channel.QueueBind(queue, key, exchange, false, nil))
	}
	return consume(channel, queue, autoAck)
}

func send(channel *amqp.Channel, queue string, message amqp.Publishing) {
	check(channel.Publish("", queue, false, false, message))
}

func publishKeys(channel *amqp.Channel, exchange string, keys ...string) {
	for _, key := range keys {
		check(channel.Publish(exchange, key, false, false, amqp.Publishing{Body: []byte(key)}))
	}
}
