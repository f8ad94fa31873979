/* Stands in for tpm_job.c in a build without tpm2-tss. */
#include "tpm_job.h"

void tpm_job_run(struct tpm_job *job, const char *tcti)
{
    (void)tcti;
    error_set(&job->error, EXIT_USAGE,
              "this dtlsvpn was built without TPM support; install libtss2-dev and build it again");
}
