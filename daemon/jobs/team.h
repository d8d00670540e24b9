// Work on several GPUs. A check with `team` starts on all of a job's GPUs that can run it at once, each in its
// own runner, and the runners hear from each other only through here. A job has one team at a time.
#pragma once

#include "daemon/jobs/job.h"

// Fills `members` with the tasks that are to run this step, and returns their number. It returns 0 as long as
// one of them has earlier steps to finish or no runner that is ready.
size_t team_gather(Job *job, size_t step, Task **members);
// Makes them the job's team. Returns the list of members for their orders, as in runner/protocol.h.
json_t *team_form(Task *const *members, size_t count, size_t step);
// Takes what a member brings to a meeting. False when it has no business there.
bool team_offer(Task *task, json_t *value);
// The others no longer wait for it. Does nothing if it is no member.
void team_leave(Task *task);
