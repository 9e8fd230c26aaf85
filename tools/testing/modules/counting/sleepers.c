// SPDX-License-Identifier: GPL-2.0
/* Shutdowns that sleep until a connection's references have gone, outside any RDMA function. */

#include <linux/delay.h>
#include <linux/wait.h>

#include "counting.h"

static DECLARE_WAIT_QUEUE_HEAD(idle);
static DECLARE_COMPLETION(answered);

static visible void shut_down(struct connection *connection)
{
	put_connection(connection);
	wait_for_completion(&connection->released);
	NO_TAIL_CALL();
}

static visible void shut_down_by_tail_call(struct connection *connection)
{
	put_connection(connection);
	wait_for_completion(&connection->released);
}

static visible void shut_down_by_polling(struct connection *connection)
{
	while (kref_read(&connection->ref) > 1)
		msleep(20);
	put_connection(connection);
}

static visible void shut_down_by_event(struct connection *connection)
{
	while (!wait_event_timeout(idle, kref_read(&connection->ref) == 1, HZ))
		continue;
	put_connection(connection);
}

static visible int live_until(void (*shutdown)(struct connection *))
{
	struct connection *connection = open_connection();

	submit_request(connection);
	keep_on_error(connection);
	submit_request(connection);
	shutdown(connection);
	destroy_id(connection);
	return 0;
}

static int sleep_after_put(void)
{
	return live_until(shut_down);
}

static int sleep_by_tail_call(void)
{
	return live_until(shut_down_by_tail_call);
}

static int sleep_polling(void)
{
	return live_until(shut_down_by_polling);
}

static int sleep_on_event(void)
{
	return live_until(shut_down_by_event);
}

/* No fault: it uses a connection, and then waits for something else. */
static visible int await_answer(void)
{
	struct connection *connection = open_connection();

	get_connection(connection);
	put_connection(connection);
	wait_for_completion(&answered);
	put_connection(connection);
	return 0;
}

static int answer(void)
{
	complete(&answered);
	return 0;
}

const struct scenario sleeper_scenarios[] = {
	SCENARIO(sleep_after_put),
	SCENARIO(sleep_by_tail_call),
	SCENARIO(sleep_polling),
	SCENARIO(sleep_on_event),
	SCENARIO(await_answer),
	SCENARIO(answer),
	{}
};
