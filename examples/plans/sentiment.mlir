// The plan of sentiment.json, by hand.
reprise.plan @sentiment {
  %empty = reprise.start
  %rubric = reprise.extend %empty text "Each review of a film is followed by its sentiment, which is positive or negative.\n\nReview: I loved every minute.\nSentiment: positive\n\nReview: A dull waste of an evening.\nSentiment: negative\n\nReview: "
  %review = reprise.extend %rubric hole "review"
  %question = reprise.extend %review text "\nSentiment:"
  %same, %here = reprise.checkpoint %question
  %a, %b = reprise.split %same
  %positive = reprise.extend %a text " positive"
  %negative = reprise.extend %b text " negative"
  reprise.read_logprobs "positive" %positive from %here
  reprise.read_logprobs "negative" %negative from %here
}
