package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type consumer struct {
	deliveries <-chan amqp.Delivery
	producers  []*producer
	// By producer: the sequence number that must come next.
	due []uint64
}

func newConsumer(load workload, producers []*producer) (*consumer, error) {
	deliveries, err := consume(load)
	return &consumer{deliveries, producers, make([]uint64, len(producers))}, err
}

// consumeAll returns once every producer has ended and all of their messages have arrived.
func (c *consumer) consumeAll(outcomes <-chan outcome) (uint64, error) {
	watchdog := time.NewTicker(stallTimeout)
	defer watchdog.Stop()
	var confirmed, delivered, deliveredAtLastTick uint64
	for running := len(c.producers); running > 0 || delivered < confirmed; {
		select {
		case delivery, open := <-c.deliveries:
			if !open {
				return 0, errors.New("the broker closed the consumer")
			}
			if err := c.check(delivery.Body); err != nil {
				return 0, err
			}
			if delivered++; delivered%ackEvery == 0 {
				if err := delivery.Ack(true); err != nil {
					return 0, err
				}
			}
		case ended := <-outcomes:
			if ended.err != nil {
				return 0, ended.err
			}
			confirmed += ended.confirmed
			running--
		case <-watchdog.C:
			if delivered == deliveredAtLastTick {
				return 0, fmt.Errorf("the broker stalled or lost messages after delivering %d", delivered)
			}
			deliveredAtLastTick = delivered
		}
	}
	return delivered, nil
}

func (c *consumer) check(body []byte) error {
	if len(body) != bodyBytes {
		return fmt.Errorf("a body has %d bytes instead of %d", len(body), bodyBytes)
	}
	id, sequence := binary.LittleEndian.Uint32(body), binary.LittleEndian.Uint64(body[4:])
	if id >= uint32(len(c.producers)) || len(c.producers[id].undelivered) == 0 {
		return fmt.Errorf("message %d of producer %d is doubled or was not published", sequence, id)
	}
	if sequence != c.due[id] {
		return fmt.Errorf("message %d of producer %d arrived when %d was due", sequence, id, c.due[id])
	}
	c.due[id]++
	<-c.producers[id].undelivered
	return nil
}
