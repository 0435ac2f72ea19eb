#include "compiler/hooks.h"
#include "tools/batch/batch.h"
#include "tools/commands.h"
#include "tools/plan_dump.h"

namespace reprise {

int execute(const ScoreCommand& command) {
  RequestBatch batch(command.requests, command.output);
  TextSession model(command.engine, ScoringFiles{command.plans, command.head}, kCompiler);
  const std::shared_ptr<PlanDump> dump = dump_plans(model.session(), command.dump_plans);
  LineJobs jobs(model, command.engine.model);
  const bool all_answered = batch.run(
      jobs, [&](const OrderedJson& body) { return jobs.score(body, !command.no_share); },
      [&] { return batch_settings("score", command.engine, jobs, command.head); });
  if (dump) dump->flush();
  return all_answered ? 0 : 1;
}

}  // namespace reprise
