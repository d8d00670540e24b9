// What the client learns from Slurm's environment, and how it starts a command on a job's nodes.
#pragma once

#include "api/client/gather.h"

// Appends the nodes of the allocation that salloc or sbatch made. There must be at least two.
int slurm_job_nodes(json_t *names, Error *error);
// The same for the step that srun started, which must have one task on each node.
int slurm_step_nodes(json_t *names, Error *error);
// Slurm's name for this node, which need not be its host name. NULL outside a task.
const char *slurm_this_node(void);

// Runs `command`, a list of words, once on each of `nodes`, and hands over the documents that it prints. Slurm
// ends it after `limit_s`. No shell is involved, and srun's own messages go to standard error.
int slurm_run(const json_t *nodes, const json_t *command, double limit_s, DocumentHandler *handler, void *owner,
              Error *error);
