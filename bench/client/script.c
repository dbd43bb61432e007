/*
 * script.c
 *		Reads the requests to play: one a line, as a statement's number and its
 *		parameters, separated by tabs.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

/* reallocarray() that exits on failure. */
void *
resize(void *array, size_t count, size_t size)
{
	array = reallocarray(array, count, size);
	if (array == NULL)
		err(1, "could not allocate memory");
	return array;
}

/* The request points into line, which it keeps. */
static Request
parse_request(char *line)
{
	Request request = {0};

	line[strcspn(line, "\n")] = '\0';
	request.statement = (int) strtol(strsep(&line, "\t"), NULL, 10);
	while (line != NULL)
	{
		request.params = resize(request.params, request.nparams + 1, sizeof(char *));
		request.params[request.nparams++] = strsep(&line, "\t");
	}
	return request;
}

Script
read_script(const char *path, int nstatements, char **statements)
{
	Script script = {.nstatements = nstatements, .statements = statements};
	FILE *file = fopen(path, "r");
	char *line = NULL;
	size_t size = 0;

	if (file == NULL)
		err(1, "could not open \"%s\"", path);
	while (getline(&line, &size, file) > 0)
	{
		Request request = parse_request(line);

		if (request.statement < 0 || request.statement >= nstatements)
			errx(1, "there is no statement %d", request.statement);
		script.requests = resize(script.requests, script.nrequests + 1, sizeof(Request));
		script.requests[script.nrequests++] = request;
		line = NULL;
	}
	if (script.nrequests == 0)
		errx(1, "\"%s\" holds no requests", path);
	free(line);
	fclose(file);
	return script;
}
